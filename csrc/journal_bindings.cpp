// Python's view of the journal.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "journal.h"

namespace py = pybind11;

namespace newise {
namespace {

template <class T>
auto copy_of(std::vector<T> Entry::* field) {
  return [field](const Entry& entry) {
    return py::array_t<T>((entry.*field).size(), (entry.*field).data());
  };
}

}  // namespace

void bind_journal(py::module_& module) {
  py::class_<Entry>(module, "Entry")
      .def_property_readonly(
          "kind",
          [](const Entry& entry) { return std::array{"lines", "rows", "cuts"}[int(entry.kind)]; })
      .def_readonly("node", &Entry::node)
      .def_property_readonly("rows", copy_of(&Entry::rows))
      .def_property_readonly("neurons", copy_of(&Entry::neurons))
      .def_property_readonly("slopes", copy_of(&Entry::slopes))
      .def_property_readonly("multipliers", copy_of(&Entry::multipliers))
      .def_property_readonly("multiples", copy_of(&Entry::multiples));
  py::class_<Page, std::shared_ptr<Page>>(module, "Page")
      .def(py::init<>())
      .def_readonly("entries", &Page::entries)
      .def_readonly("children", &Page::children)
      .def_readonly("clause", &Page::clause)
      .def_readonly("split_node", &Page::split_node)
      .def_readonly("split_element", &Page::split_element)
      .def_readonly("split_at", &Page::split_at)
      .def_property_readonly("bytes", &Page::bytes);
}

}  // namespace newise

"""Reading VNN-LIB: a property must mean exactly what its file says, or be refused."""

import gzip
import math
import pickle
import random
import re
from dataclasses import replace
from fractions import Fraction
from itertools import product

import pytest
from support.paths import OUTSIDE

import newise
from benchmarks.vnncomp.assertions import all_hold
from newise import Case, Condition, InputError, Property

PAIRS = OUTSIDE / "vnncomp" / "vnnlib2" / "pairs.csv"

DECLARED = "".join(f"(declare-const {name} Real)\n" for name in ("X_0", "X_1", "Y_0", "Y_1"))
BOXED = DECLARED + "(assert (<= -1 X_0 1))\n(assert (<= -1 X_1 1))\n"
NETWORK = "(declare-network f (declare-input x real [1,2]) (declare-output y real [2]))\n"
BOXED_2 = f"(vnnlib-version <2.0>)\n{NETWORK}" + "".join(
    f"(assert (and (>= x[0,{at}] -1.0) (<= x[0,{at}] 1.0)))\n" for at in range(2)
)
CLEAN = DECLARED + (
    "(assert (>= X_0 -0.5))\n(assert (<= X_0 0.001))\n(assert (>= X_1 0.1))\n"
    "(assert (<= X_1 2))\n(assert (or (and (>= Y_0 Y_1)) (and (< Y_1 0.3))))\n"
)


@pytest.fixture
def read(tmp_path):
    def load(content):
        path = tmp_path / "property.vnnlib"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return newise.load_property(path)

    return load


def meets(cases, x, y):
    def holds(condition):
        total = sum(w * x[at] for at, w in condition.inputs)
        total += sum(w * y[at] for at, w in condition.outputs)
        for factors, w in condition.products:
            total += w * math.prod((x, y)[is_output][at] for is_output, at in factors)
        return total < condition.bound if condition.strict else total <= condition.bound

    def within(bound):
        room = (bound.value - x[bound.at]) * (1 if bound.is_upper else -1)
        return room > 0 if bound.strict else room >= 0

    return any(
        all(low <= value <= high for low, value, high in zip(c.lower, x, c.upper, strict=True))
        and all(x[at] != c.lower[at] for at in c.open_lower)
        and all(x[at] != c.upper[at] for at in c.open_upper)
        and all(x[at] % 1 == 0 for at in c.whole)
        and all(any(all(map(within, each)) for each in choice) for choice in c.choices)
        and any(all(map(holds, clause)) for clause in c.clauses)
        for c in cases
    )


class RandomText:
    """Constants lie on the grid that points are drawn from, so that ties are common."""

    def __init__(self, seed, version):
        self.random, self.old = random.Random(seed), version == 1
        self.names = (
            ["X_0", "X_1", "Y_0", "Y_1"] if self.old else ["x[0,0]", "x[0,1]", "y[0]", "y[1]"]
        )

    def number(self):
        return self.random.choice(["-1.0", "-0.5", "0.0", "0.1", "0.5", "1.0", "(- 0.5)"])

    def term(self, depth):
        kind = self.random.randrange(7 if depth else 3)
        if kind < 3:
            return self.random.choice(self.names) if kind else self.number()
        if kind == 3 and self.old:
            return f"(/ {self.term(depth - 1)} {self.random.choice(['2', '-0.5', '3 -1'])})"
        if kind <= 4:
            factors = [self.term(depth - 1), self.term(0), self.number()]
            return f"(* {' '.join(self.random.sample(factors, self.random.randint(2, 3)))})"
        count = self.random.randint(1 if kind == 5 or self.old else 2, 3)
        return f"({'-+'[kind - 5]} {' '.join(self.term(depth - 1) for _ in range(count))})"

    def formula(self, depth):
        kind = self.random.randrange((7 if self.old else 5) if depth else 2)
        if kind < 2:
            equalities = ["=", "distinct"] if self.old else ["==", "!="]
            relation = self.random.choice(["<", "<=", ">", ">="] * 2 + equalities)
            chained = self.old and relation != "distinct" and self.random.random() < 0.2
            terms = [self.term(2 * kind) for _ in range(2 + chained)]
            return f"({relation} {' '.join(terms)})"
        name = ["and", "or", "or", "not", "=>"][kind - 2]
        count = {"not": 1, "=>": 2}.get(name) or self.random.randint(1, 3)
        return f"({name} {' '.join(self.formula(depth - 1) for _ in range(count))})"

    def file(self):
        assertions = (f"(assert {self.formula(3)})\n" for _ in range(self.random.randint(1, 2)))
        return (BOXED if self.old else BOXED_2) + "".join(assertions)


def agreement(unwanted, text, generator, count):
    """The truth at each of some random points, on which the two readings must agree."""
    grid = [Fraction(tenths, 10) for tenths in (-15, -10, -5, -2, 0, 0, 1, 5, 7, 10)]
    truths = []
    for _ in range(count):
        x, y = (generator.choices(grid, k=size) for size in (unwanted.inputs, unwanted.outputs))
        truths.append(all_hold(text, x, y))
        for cases in (unwanted.cases, unwanted.compact_cases):
            assert meets(cases, x, y) == truths[-1], (text, x, y)
    return truths


@pytest.mark.slow
@pytest.mark.parametrize(("version", "files"), [(1, 300), (2, 150)])
def test_random_formulas_mean_what_a_direct_evaluation_says(read, version, files):
    truths = []
    for seed in range(files):
        text = RandomText(seed, version).file()
        truths += agreement(read(text), text, random.Random(seed), 20)
    assert 0.15 < sum(truths) / len(truths) < 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("version", "files"), [(1, 1500), (2, 200)])
def test_a_damaged_file_is_refused_or_means_what_it_now_says(read, version, files):
    generator, refused = random.Random(version), 0
    for seed in range(files):
        content = bytearray(RandomText(seed, version).file().encode())
        at = generator.randrange(len(content))
        if seed % 3 == 0:
            del content[at:]
        else:
            content[at] = generator.choice(b"()-.019 ;e[,\0\xff" if seed % 3 == 1 else range(256))
        try:
            unwanted = read(bytes(content))
        except InputError:
            refused += 1
            continue
        # The direct evaluator needs blanks between words, which the official parser does not.
        if version == 1 or seed % 3 == 0:
            agreement(unwanted, content.decode(errors="replace").replace("\r", "\n"), generator, 5)
    assert files / 2 < refused < files


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "").replace(" (", "("),
        CLEAN.replace(" ", "\n\t").replace("(", "( "),
        CLEAN.replace("\n", ' ; (assert false) "é|\r\n'),
        CLEAN.replace("\n", " ; a comment\r"),
        b"; caf\xe9\n" + CLEAN.encode(),
        "\ufeff" + CLEAN,
        CLEAN.replace("0.001", "1e-3").replace("-0.5", "(- 0.5)").replace("0.3", "+.03E+1"),
        CLEAN.replace("(>= X_0 -0.5)", "(not (> (- 1) (* X_0 2)))"),
        CLEAN.replace("declare-const X_0", "declare-fun X_0 ()"),
        f"(set-logic QF_LRA)(set-info :source |a ; (b|){CLEAN}(check-sat)(get-model)(exit)",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=range(12),
)
def test_every_spelling_has_the_same_exact_meaning(read, content):
    clauses = (
        (Condition(((0, -1), (1, 1)), 0),),
        (Condition(((1, 1),), Fraction(3, 10), strict=True),),
    )
    box = (Fraction(-1, 2), Fraction(1, 10)), (Fraction(1, 1000), 2)
    assert read(content) == Property(2, 2, (Case(*box, clauses),))


def test_version_2_keeps_every_digit_and_numbers_elements_by_rows(read):
    tiny = "0.100000000000000000000000001"
    text = "\ufeff; comment\r\n(vnnlib-version <2.0>)\r\n"
    text += NETWORK.replace("real [1,2]", "Real [2,3]")
    for row, column in product(range(2), range(3)):
        text += f"(assert (>= x[{row},{column}] {tiny})) "
        text += f"(assert (< x[{row},{column}] {3 * row + column + 1}.0))\r\n"
    [case] = read(text).cases
    assert case == Case((Fraction(tiny),) * 6, (1, 2, 3, 4, 5, 6), ((),), set(), set(range(6)))


def test_cases_with_one_box_are_merged_and_empty_ones_dropped(read):
    branches = "(and (<= X_0 0) (<= Y_0 0)) (and (<= Y_1 0) (>= 0.0 X_0)) (> X_0 1) (< X_0 0)"
    closed, opened = read(f"{BOXED}(assert (or {branches}))").cases
    assert (len(closed.clauses), closed.open_upper, opened.open_upper) == (2, set(), {0})
    assert read(f"{DECLARED}(assert (< 0 X_0 0))").cases == ()


def test_the_official_parser_agrees_on_damaged_files(read):
    """Whatever it accepts, NeWise reads as the same assertions, or refuses for a stated reason."""
    official = pytest.importorskip("vnnlib")
    names = {"LessEqual": "<=", "LessThan": "<", "GreaterEqual": ">=", "GreaterThan": ">"}
    names |= {"Equal": "==", "NotEqual": "!=", "And": "and", "Or": "or", "Plus": "+"}
    names |= {"Multiply": "*", "Minus": "-", "Negate": "-"}

    def spelled(node):
        kind = type(node).__name__
        if kind not in names:
            return f"{node.name}{node.indices}" if kind == "Var" else node.lexeme
        parts = [getattr(node, key) for key in ("lhs", "rhs", "expr", "head") if hasattr(node, key)]
        parts += *getattr(node, "rest", []), *getattr(node, "args", [])
        return f"({names[kind]} {' '.join(map(spelled, parts))})"

    generator, compared = random.Random(0), 0
    for seed in range(400):
        text = RandomText(seed, 2).file()
        at = generator.randrange(len(BOXED_2), len(text))
        text = text[:at] + generator.choice(["", " ", "\n", "0", "-"]) + text[at + seed % 2 :]
        text = re.sub(r"(?<=[\]=*])\ +|(?<=\d)\ +(?=[xy(-])", "", text) if seed % 3 else text
        try:
            assertions = [
                spelled(each.expr) for each in official.parse_query_string(text).assertions
            ]
        except official.VNNLibException:
            continue
        if "[-1" not in text and ",-1" not in text:
            agreement(read(text), NETWORK + asserted(*assertions), generator, 5)
            compared += 1
    assert compared > 100


def test_tensors_are_numbered_network_by_network(read):
    text = """(vnnlib-version <2.0>)
    (declare-network f (declare-input a real [2]) (declare-input b real [] "second")
        (declare-output y real [2]) (declare-output z real [1, 2]))
    (declare-network g (equal-to f) (declare-input c real [2]) (declare-input d real [])
        (declare-output v real [2]) (declare-output w real [1,2]))
    (assert (and (== a[0] 0.0) (== a[1] 1.0) (== b 2.0) (== c[0] 3.0) (== c [ 1 ] 4.0)))
    """
    unwanted = read(text + "(assert (== d (+ b 3.0))) (assert (< z[0,1] w[0, 0]))")
    [case] = unwanted.cases
    assert (unwanted.inputs, unwanted.outputs, unwanted.input_shape) == (6, 8, ())
    assert case.lower == case.upper == (0, 1, 2, 3, 4, 5)
    assert case.clauses[0][-1] == Condition(((3, 1), (6, -1)), 0, strict=True)
    assert [(each.name, each.equal_to) for each in unwanted.networks] == [("f", None), ("g", "f")]
    with pytest.raises(InputError, match="d has no lower bound"):
        read(text)


@pytest.mark.parametrize("version", [1, 2])
def test_a_long_box_keeps_every_number_and_rounds_it_both_ways(read, version):
    generator, size = random.Random(0), 5000
    lower = [f"{generator.uniform(-2, 2):.{generator.randrange(25)}f}" for _ in range(size)]
    lower[:3] = "1e-400", "-1e400", "-0.0"
    text, name = declared(size), "X_{}".format
    if version == 2:
        text = f"(vnnlib-version <2.0>){NETWORK.replace('1,2', '50,100')}"
        name = [f"x[{at // 100},{at % 100}]" for at in range(size)].__getitem__
    places = generator.sample(range(size), size)
    text += asserted(*(f"(>= {name(at)} {lower[at]})" for at in places))
    text += asserted(*(f"(and (< {name(at)} 3.5) (<= {name(at)} {at + 3}))" for at in places))
    [case] = read(text).cases
    assert case.lower == tuple(map(Fraction, lower))
    assert (case.upper, case.open_upper) == ((3, *[3.5] * (size - 1)), set(range(1, size)))
    assert not case.is_empty
    assert case.inner_box[1].tolist() == [3, *[math.nextafter(3.5, 0)] * (size - 1)]
    for down, exact, up in zip(case.outer_box[0], case.lower, case.inner_box[0], strict=True):
        assert down == exact == up or float(down) < exact < float(up) == math.nextafter(down, 9)


def declared(inputs, sort="Real"):
    names = (f"(declare-const X_{at} {sort})\n" for at in range(inputs))
    return "".join(names) + "(declare-const Y_0 Real)\n"


def asserted(*formulas):
    return "".join(f"(assert {formula})\n" for formula in formulas)


def one_hot(first, size):
    group = range(first, first + size)
    rows = (" ".join(f"(= X_{at} {int(at == hot)})" for at in group) for hot in group)
    return f"(or {' '.join(f'(and {row})' for row in rows)})"


def test_missing_bounds_follow_from_linear_constraints(read):
    def box(inputs, *formulas):
        [case] = read(declared(inputs) + asserted(*formulas)).cases
        return case.lower, case.upper

    assert box(2, "(>= X_0 0)", "(>= X_1 0)", "(< (+ X_0 (* 2 X_1)) 1)") == ((0, 0), (1, 0.5))
    assert box(2, "(<= -1 (+ X_0 X_1) 1)", "(<= 0 (- X_0 X_1) 2)") == ((-0.5, -1.5), (1.5, 0.5))
    ties = [f"(= X_{at} X_{at + 1})" for at in range(1999)]
    assert box(2000, *ties, "(<= 2 X_1999 3)") == ((2,) * 2000, (3,) * 2000)
    assert read(declared(3) + asserted("(< 1 (+ X_0 X_1) 0)")).cases == ()
    with pytest.raises(InputError, match="X_0 has no lower bound"):
        box(2, "(<= 0 (+ X_0 X_1) 1)")


def test_derived_bounds_lose_no_point(read):
    loaded, truths = 0, []
    for seed in range(150):
        generator = random.Random(seed)

        def row(pick=generator.choice):
            terms = (f"(* {pick([-2, -1, 0, 1, 2])} X_{at})" for at in range(2))
            return f"({pick(['<', '<='])} -1 (+ {' '.join(terms)}) {pick([0, 1, 2])})"

        text = declared(2) + asserted(row(), f"(or {row()} (and {row()} (< Y_0 0.5)))")
        try:
            unwanted = read(text)
        except InputError:
            continue
        loaded += 1
        truths += agreement(unwanted, text, generator, 20)
    assert loaded > 50
    assert 0.1 < sum(truths) / len(truths) < 0.9


def test_an_int_input_is_whole(read):
    [case] = read(declared(2, "Int") + asserted("(< -1 X_0 2.5)", "(= X_1 (/ X_0 3))")).cases
    assert (case.lower, case.upper, case.whole, case.open_lower) == ((0, 0), (2, 0), {0, 1}, set())
    assert read(declared(1, "Int") + asserted("(< 0 X_0 1)")).cases == ()


def test_choices_mean_what_a_direct_evaluation_says(read):
    kept, truths = 0, []
    for seed in range(40):
        generator = random.Random(seed)

        def bound(pick=generator.choice):
            relation = pick(["<", "<=", ">", ">=", "=", "distinct"])
            return f"({relation} X_{pick('01')} {pick(['-1', '-0.5', '0', '0.5', '1'])})"

        lists = [f"(or {bound()} {bound()} (and {bound()} {bound()}))" for _ in range(4)]
        text = BOXED + asserted(*lists, f"(or (< Y_0 0.5) {bound()})")
        unwanted = read(text)
        kept += any(case.choices for case in unwanted.compact_cases)
        assert not any(case.choices for case in unwanted.cases)
        truths += agreement(unwanted, text, generator, 20)
    assert kept > 30
    assert 0.1 < sum(truths) / len(truths) < 0.9


def test_one_hot_groups_are_multiplied_out_only_for_a_program_that_asks(read):
    def groups(count):
        return read(declared(5 * count) + asserted(*(one_hot(5 * at, 5) for at in range(count))))

    assert len(groups(2).compact_cases) == 25
    three, many = groups(3), groups(12)
    assert (len(three.compact_cases), len(three.cases)) == (1, 125)
    assert three == replace(three, cases=three.cases[:1] + three.cases[1:]) != many
    assert len({three, replace(three, cases=three.cases[:0] + three.cases)}) == 1
    [case] = replace(many, input_shape=(60,)).compact_cases
    assert (case.lower, case.upper) == ((0,) * 60, (1,) * 60)
    assert list(map(len, case.choices)) == [5] * 12
    assert pickle.loads(pickle.dumps(many)) == many
    assert "choices" in repr(many)
    with pytest.raises(InputError, match="1,000,000 alternatives"):
        many.cases[0]


def test_alternatives_that_bound_an_input_only_together_are_multiplied_out(read):
    def either(first, second):
        return f"(or (and (= X_0 0) (= X_{first} 1)) (and (= X_0 1) (= X_{second} 2)))"

    cases = read(declared(3) + asserted(*[either(1, 2), either(2, 1)] * 4)).compact_cases
    assert [case.lower for case in cases] == [(0, 1, 1), (1, 2, 2)]


SUM = "(+ X_0 X_1 Y_0 Y_1 1)"
REFUSALS = {
    "line 7, column 13: 'Y_2' is not a declared": BOXED + "(assert (<= Y_2 0))",
    "line 8, column 3: 'nan' is not": BOXED + "(assert (<= Y_0 ; (\r\n  nan))",
    "line 7, column 1: the file ends": BOXED + "(assert (or (<= Y_0 0)",
    "line 7, column 20: expected '(', not ')'": BOXED + "(assert (<= Y_0 0)))",
    "line 7, column 14: a product has more": BOXED + f"(assert (<= (* {'X_0 ' * 17}) 0))",
    "100,000 terms": BOXED + f"(assert (<= (* {f'(* {SUM * 8})' * 2}) 0))",
    "this '/' joins variables": BOXED + "(assert (<= (/ 1 Y_0) 0))",
    "division by zero": BOXED + "(assert (<= (/ Y_0 0.0) 0))",
    "needs two operands, not 1": BOXED + "(assert (<= Y_0))",
    "not 'push'": BOXED + "(push 1)",
    "must come before check-sat": BOXED + "(check-sat)(assert false)",
    "is missing before this assertion": BOXED + "(set-logic QF_LRA (assert false))",
    "X_1 has no upper bound": DECLARED + "(assert (= X_0 0))(assert (or (= X_1 0) (> X_1 1)))",
    "the file is empty": "",
    "X_2 is not declared": BOXED + "(declare-const X_999999999 Real)",
    "Y_0 is declared twice": BOXED + "(declare-const Y_0 Real)",
    "hidden nodes and other variables": "(declare-const H_0 Real)",
    "element type 'Int'": "(declare-const Y_0 Int)",
    "UTF-8": CLEAN.encode("utf-16"),
    "cut off": gzip.compress(CLEAN.encode())[:-9],
    "exponent past the limit": BOXED + "(assert (<= Y_0 1e999999999))",
    "longer than the limit of 1200": BOXED + f"(assert (<= Y_0 {'1' * 5000}))",
    "16,384 bits": BOXED + f"(assert (<= Y_0 (* {'1e999 ' * 9999})))",
    "column 509: expressions are nested": BOXED + "(assert " + "(not " * 9999,
    "1,000,000 alternatives": BOXED + "(assert (or (<= Y_0 0) (<= Y_1 0)))" * 60,
    "comparisons": BOXED + "(assert (< X_0 1))" * 999 + "(assert (or (< X_0 0) (< Y_1 0)))" * 16,
    "'<=' needs two operands, not 3": BOXED_2 + "(assert (<= y[0] 0.5-1.0))",
    "line 5, column 13: [2] does not name an element of y real [2]": BOXED_2
    + "(assert (<= y[2] 0.0))",
    "[-1] does not name an element": BOXED_2 + "(assert (<= y[-1] 0.0))",
    "limit of 9 digits": BOXED_2 + f"(assert (<= y[{2**32}] 0.0))",
    "[0, 2] does not name": BOXED_2 + "(assert (<= x[0,2] 0.0))",
    "'1_0.5' is not": BOXED + "(assert (<= X_0 1_0.5))",
    "'\u0663.5' is not": BOXED + "(assert (<= X_0 \u0663.5))",
    "X_1 is declared twice": declared(3) + declared(2)[25:],
    "not VNN-LIB": BOXED_2 + "\0(assert (<= y[0] 0.0))",
    "nested deeper": BOXED_2 + f"(assert (<= y[0] {'(- ' * 200}1.0{')' * 200}))",
    "x[0,1] has no lower bound": BOXED_2.replace(">= x[0,1]", ">= x[0,0]"),
    "x[0,2] has no lower bound": BOXED_2.replace("[1,2]", "[9999,999]"),
    "element type 'float16'": BOXED_2.replace("real", "float16"),
    "element type 'invented'": BOXED_2.replace("real", "invented"),
    "supported is <2.0>": BOXED_2.replace("<2.0>", "<2.9>"),
    "the network 'f' is declared twice": BOXED_2.replace(NETWORK, NETWORK * 2),
    "'y' is declared twice": BOXED_2.replace("[2])", "[2]) (declare-output y real [1])"),
    "no network 'f' is declared before": BOXED_2.replace(" f ", " f (equal-to f) "),
    "expected assert, not 'declare-network'": BOXED_2 + NETWORK,
    "needs an input and an output": BOXED_2.replace(" (declare-output y real [2])", ""),
    "hidden nodes are not supported: 'h'": BOXED_2.replace(
        "(declare-output", '(declare-hidden h real [2] "h") (declare-output'
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(read, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(REFUSALS[message])


def test_a_small_file_that_unpacks_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="larger than the limit"):
        read(gzip.compress(b" " * 2**20) * 257)


def test_nesting_that_could_overflow_the_stack_is_refused(read):
    with pytest.raises(InputError):
        read(BOXED_2 + f"(assert {'(and ' * 200_000}(<= y[0] 0.0){')' * 200_001}")


@pytest.mark.slow
@pytest.mark.needs_data("vnncomp")
def test_both_versions_of_a_competition_property_agree():
    rows = [line.split(",") for line in PAIRS.read_text().splitlines()[1::3]]
    assert rows
    for _, new, old, _ in rows:
        first, second = (newise.load_property(PAIRS.parent / name) for name in (old, new))
        assert replace(second, input_shape=(), output_shape=()) == first

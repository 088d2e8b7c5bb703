"""Texts that parse, and the trees that they give."""

import unicodedata

import pytest

from bayesdsl.errors import ModelError, Source
from bayesdsl.limits import MAX_MODEL_CHARACTERS, MAX_NESTING
from bayesdsl.syntax import children, nodes, parse, parse_expression, walk


def statements(text: str) -> tuple[nodes.Statement, ...]:
    return parse(Source("m", text)).statements


def bracketed(node: nodes.Node) -> str:
    parts = [bracketed(child) for child in children(node)]
    if isinstance(node, nodes.Unary | nodes.Binary):
        return f"({node.operator} {' '.join(parts)})"
    return f"({type(node).__name__} {' '.join(parts)})" if parts else node.span.text


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a - b - c", "(- (- a b) c)"),
        ("a + b * c % d", "(+ a (% (* b c) d))"),
        ("-a ^ 2", "(- (^ a 2))"),
        ("a ** b ^ -c", "(^ a (^ b (- c)))"),
        ("-a @ b", "(@ (- a) b)"),
        ("+a", "a"),
        ("1:n - 1", "(Range 1 (- n 1))"),
        ("0.8 < r <= 1:2", "(Comparison 0.8 r (Range 1 2))"),
        ("not a == b and c or d", "(or (and (not (Comparison a b)) c) d)"),
        ("a if b else c if d or e else f", "(Conditional b a (Conditional (or d e) c f))"),
        ("X[:, 1][t - (1:K)]", "(Index (Index X : 1) (- t (Range 1 K)))"),
        ("f(a, lower=1e-3,)", "(Call f a (Keyword 1e-3))"),
        ("[[1., .5], ['a', \"b\"]]", "(ArrayLiteral (ArrayLiteral 1. .5) (ArrayLiteral 'a' \"b\"))"),
        ("order + inner + iffy + format", "(+ (+ (+ order inner) iffy) format)"),
    ],
)
def test_precedence(text: str, tree: str) -> None:
    assert bracketed(parse_expression(Source("m", text))) == tree


def test_every_form_of_statement() -> None:
    text = """
        levels t1, t2 = ["a", -1]   # a comment with “curly quotes” and a (
        def f(a, b) = a +
            b
        for t in 2:T
        { s[t] ~ normal(s[t - 1],
                        1); target += -s[t] }
        for (k in 1:2) { }
        logit(p[1, 2]) = 0;;
    """
    levels, definition, loop, empty, link = statements(text)
    assert [label.value for label in levels.labels] == ["a", -1]
    assert (definition.name.name, len(definition.parameters), bracketed(definition.body)) == ("f", 2, "(+ a b)")
    assert [type(each) for each in loop.body] == [nodes.Tilde, nodes.TargetIncrement]
    assert empty.body == ()
    assert (link.link, link.left.name.name, len(link.left.indices)) == ("logit", "p", 2)


@pytest.mark.parametrize("name", ["효과", "σ", "Sepal.Length", "आयु", "_x1", "levels", "target", "lambda"])
def test_names(name: str) -> None:
    (tilde,) = statements(f"{name} ~ normal({name}, 1)")
    assert tilde.left.name.name == tilde.distribution.arguments[0].name == name


def test_backticks_quote_anything() -> None:
    assert parse_expression(Source("m", "`blood pressure (mmHg) # or`")).name == "blood pressure (mmHg) # or"


def test_a_file_from_windows_or_a_mac_is_the_same_model() -> None:
    text = "효과 ~ normal(0, 1)\ny = 효과\n"
    saved = "\ufeff" + unicodedata.normalize("NFD", text).replace("\n", "\r\n")
    assert statements(saved) == statements(text)


def test_a_long_sum_is_not_nesting() -> None:
    program = parse(Source("m", "y = " + " + ".join(f"x{i}" for i in range(3000))))
    assert sum(isinstance(node, nodes.Name) for node in walk(program)) == 3001


@pytest.mark.parametrize(("opening", "closing"), [("f(", ")"), ("[", "]"), ("-", ""), ("2^", ""), ("a if b else ", "")])
def test_nesting_has_a_limit(opening: str, closing: str) -> None:
    statements(f"y = {opening * (MAX_NESTING - 1)}1{closing * (MAX_NESTING - 1)}")
    with pytest.raises(ModelError, match=f"nested more than {MAX_NESTING} deep"):
        statements(f"y = {opening * 2000}1{closing * 2000}")


def test_size_has_a_limit() -> None:
    with pytest.raises(ModelError, match="over the limit"):
        statements("#" * (MAX_MODEL_CHARACTERS + 1))

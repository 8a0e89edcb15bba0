import subprocess
import sys

import pytest
from pydantic import BaseModel, ValidationError

from telemath.errors import InputError
from telemath.tsar import settings as s
from tests.tsar.scripted import tsar


class Options(BaseModel, frozen=True):
    precision: s.Precision = "auto"
    early_exit: s.EarlyExit = "auto"


@pytest.mark.parametrize(
    "precision", ["auto", "pmpd", 4, s.AutoPrecision(), s.PaperPrecision(beta=2), s.PmpdPrecision()]
)
@pytest.mark.parametrize("early_exit", [None, "s1", s.AutoExit(), s.PaperExit(t_min=3), s.NoThinkingExit()])
def test_settings_survive_json(precision, early_exit):
    options = Options(precision=precision, early_exit=early_exit)
    again = Options.model_validate_json(options.model_dump_json())
    assert (again.precision, again.early_exit, hash(again)) == (precision, early_exit, hash(options))


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        ("precision", "4", 4),
        ("precision", " Paper", "paper"),
        ("precision", '{"floor_kl": 0.3}', s.AutoPrecision(floor_kl=0.3)),
        ("early_exit", "none", None),
        ("early_exit", "NoThinking", "nothinking"),
        ("early_exit", '{"kind": "s1", "budget": 9}', s.S1Exit(budget=9)),
    ],
)
def test_values_from_a_command_line(field, typed, value):
    assert getattr(Options(**{field: typed}), field) == value


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("precision", "fast", 'Unknown precision \'fast\'. Use "auto", "paper", "pmpd", "phases", a width in bits'),
        *(("precision", value, "Unknown precision") for value in (True, 0, 4.5, None, s.AutoExit(), {"kind": "s1"})),
        ("precision", "{oops", "not valid JSON"),
        ("precision", {"flor_kl": 1}, "flor_kl"),
        ("precision", {"beta": float("nan")}, "finite"),
        ("early_exit", "dear", "Unknown early_exit 'dear'"),
        ("early_exit", {"kind": "s1", "budget": 0}, "budget"),
    ],
)
def test_a_bad_value_gives_one_error(field, value, message):
    with pytest.raises(ValidationError, match=message) as caught:
        Options(**{field: value})
    assert caught.value.error_count() == 1


def test_the_policy_refuses_an_unknown_name():
    with pytest.raises(InputError, match="Unknown early_exit"):
        tsar("auto", "soon")


def test_settings_and_views_load_without_the_engine():
    code = "import sys, telemath.tsar.settings, telemath.tsar.view; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

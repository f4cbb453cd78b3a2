"""Results are learned from only when a text needs it, and nothing is missed by that."""

import itertools
import json
from datetime import date

import pytest

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy import json_pieces
from kernel_gateway.privacy.learn import backlog
from kernel_gateway.privacy.records.walk import Walk
from kernel_gateway.privacy.vault import Vault
from tests.privacy.people import FILLER, PEOPLE, taught


def test_a_large_result_is_not_read_for_texts_that_cannot_quote_it(monkeypatch):
    vault = taught([*PEOPLE, *FILLER])
    vault.restore_arguments({}, "crm.list_people")
    monkeypatch.setattr(Walk, "columns", None)
    for text in ("4005\n", "12.3456789", '{"n":4000}', "Tools called: crm.list_people x2.", "revenue 98765432 zork"):
        assert vault.mask(text) == text
    with pytest.raises(TypeError):
        vault.mask("Richardson")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda names: [{"surname": name} for name in names],
        lambda names: {"data": {"total": 3, "surnames": names}},
        lambda names: {"columns": ["surname"], "rows": [[name] for name in names]},
        lambda names: [["surname"], *([name] for name in names)],
    ],
)
def test_only_the_quoted_piece_of_a_large_result_is_read(monkeypatch, wrap):
    monkeypatch.setattr(backlog, "PIECE_BYTES", 500)
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 500)
    names = ["Zq" + "".join(letters) for letters in itertools.product("abcdefghij", repeat=3)]
    vault = taught(wrap(names))
    assert vault.mask(names[700]) == "[NAME_1]"
    assert 0 < len(vault._seen_values) < 200
    assert vault.mask(names[5]) == "[NAME_2]" and "Zq" not in vault.mask(" ".join(names))
    assert not vault.may_be_slow


def test_a_result_that_comes_again_is_not_read_again(monkeypatch):
    vault = taught(PEOPLE)
    vault.mask("Richardson")
    monkeypatch.setattr(Walk, "columns", None)
    vault.admit(json.dumps(PEOPLE, ensure_ascii=False).encode())
    assert vault.mask("Richardson") == "[NAME_1]"


def test_a_full_backlog_still_misses_nothing(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 30)
    vault = taught({"surname": "Okonkwo"})
    vault.admit(b'{"surname": "Adeyemi"}')
    assert len(vault._backlog.results) == 1 and vault.mask("Okonkwo Adeyemi") == "[NAME_1] [NAME_2]"


def test_a_backlog_of_too_many_results_stays_bounded_and_misses_nothing(monkeypatch):
    monkeypatch.setattr(backlog, "_MAX_RESULTS", 60)
    vault, names = Vault(Pii()), ["Zq" + "".join(letters) for letters in itertools.product("abcdef", repeat=3)]
    for name in names:
        vault.admit(json.dumps({"surname": name}).encode())
        assert len(vault._backlog.results) <= 60
    assert "Zq" not in vault.mask(" ".join(names))


def test_a_loop_of_calls_after_a_large_result_does_not_pile_up(monkeypatch):
    looks, is_needed = [], backlog._is_needed
    monkeypatch.setattr(backlog, "_is_needed", lambda *given: looks.append(1) or is_needed(*given))
    vault = Vault(Pii())
    vault.admit(json.dumps([{"surname": "Okonkwo", "id": n} for n in range(5000)]).encode())
    for number in range(1000):
        assert vault.mask('{"status":"zebra"}') == '{"status":"zebra"}'
        vault.admit(b'{"updated":%d}' % number)
    assert len(looks) < 20_000
    assert vault.mask("Okonkwo") == "[NAME_1]"


def test_a_text_with_no_clue_looks_at_no_waiting_result(monkeypatch):
    vault = taught([{"surname": "Okonkwo", "id": n} for n in range(5000)])
    monkeypatch.setattr(backlog._Result, "lacks", None)
    assert vault.may_be_slow and not vault._must_learn_for('{"n":123456}') and vault.mask('{"n":123456}')


@pytest.mark.anyio
async def test_a_vault_says_which_texts_wait_for_a_large_result():
    vault = Vault(Pii())
    vault.admit(json.dumps([{"surname": "Okonkwo", "id": n} for n in range(5000)]).encode())
    assert not vault._must_learn_for('{"n":1}') and vault._must_learn_for('{"to":"Okonkwo"}')
    await vault.prepare('{"state":"zebra"}')
    assert vault.may_be_slow and not vault._must_learn_for('{"state":"zebra"}')
    await vault.prepare('{"to":"Okonkwo"}')
    assert not vault.may_be_slow


def _crowd():
    words = ["".join(letters).title() for letters in itertools.product("zvq", "aeiou", "dkx", "aeiou", "rst", "aiu")]
    return [
        {
            "name": f"{words[n % 7]} {word}",
            "email": f"{word.lower()}@example.com",
            "address": f"{n + 1} {word}n Street",
            "dob": str(date.fromordinal(712_000 + 7 * n)),
        }
        for n, word in enumerate(words)
    ]


@pytest.mark.parametrize("show", [repr, json.dumps, lambda rows: json.dumps(rows, indent=1)])
def test_whole_records_are_masked_from_their_own_pieces(monkeypatch, show):
    monkeypatch.setattr(backlog, "PIECE_BYTES", 4000)
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 4000)
    rows = _crowd()
    lazy, whole = taught(rows), taught(rows)
    whole.unsaved(learned=True)
    assert lazy.mask(show(rows[900:903])) == whole.mask(show(rows[900:903]))
    assert len(lazy._seen_values) < len(whole._seen_values) / 10
    # What those pieces do not explain is still looked for in the others.
    mixed = {**rows[900], "note": f"ask {rows[1500]['name']}", "at": f"{rows[901]['name']}, {rows[20]['address']}"}
    assert lazy.mask(show(mixed)) == whole.mask(show(mixed))
    assert "Street" not in lazy.mask(show(mixed))


@pytest.mark.parametrize(
    "held", ["1975-03-04", "1975-03-04T00:00", "4 March 1975", "Mar 4th, 1975", "3/4/1975", 19750304, "١٩٧٥/٣/٤"]
)
def test_a_date_is_looked_for_in_every_spelling(monkeypatch, held):
    vault = taught([{"dob": held}, *FILLER])
    with monkeypatch.context() as patched:
        patched.setattr(Walk, "columns", None)
        assert not str(held).isascii() or vault.mask("2026-05-06") == "2026-05-06"
    assert vault.mask("1975-03-04") == "[DATE_OF_BIRTH_1]"

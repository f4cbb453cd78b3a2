"""Values from files, printed without the names of their fields."""

import ast
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

from tests.support.agent import served

pytestmark = pytest.mark.anyio

# No list has these names, and nothing has the shape of an address. The one who matters is far down.
_FILLER = [
    {"id": n, "last_name": f"Filler{chr(97 + n % 26)}", "street": "Long Acre", "dob": "1970-02-03", "plan": "Basic"}
    for n in range(700)
]
_ROWS = [*_FILLER, {"id": 700, "last_name": "Qwabezi", "street": "Vrzalka Mews", "dob": "1962-02-18", "plan": "Gold"}]
_PERSONAL = re.compile(r"(?i)qwabezi|vrzalka|1962")


@pytest.fixture(scope="module")
async def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origins")
    (data := folder / "data").mkdir()
    frame = pd.DataFrame(_ROWS)
    frame.to_csv(data / "people.csv", index=False)
    frame.to_csv(data / "as excel saves it.csv", index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    frame.to_json(data / "people.jsonl", orient="records", lines=True)
    frame.assign(dob=pd.to_datetime(frame.dob).dt.date).to_parquet(data / "people.parquet")
    (data / "people.json").write_text(json.dumps({"page": 1, "items": [{"record": row} for row in _ROWS]}, indent=1))
    with closing(sqlite3.connect(data / "people.db")) as database:
        frame.to_sql('the "people"', database, index=False)
    async with served(folder, {"sandbox": {"mounts": [{"source": str(data)}]}}) as agent:
        yield agent


@pytest.mark.parametrize(
    "cells",
    [
        ["df = pd.read_csv('DATA/people.csv', parse_dates=['dob'])", "print(df.values[-1])"],
        ["print(pd.read_csv('DATA/people.csv').values[-1])"],
        ["df = pd.read_parquet('DATA/people.parquet').set_index('last_name')", "list(df.itertuples(name=None))[-1]"],
        ["df = pl.read_parquet('DATA/people.parquet')", "df.row(-1)"],
        [
            "import pyarrow.parquet as pq; table = pq.read_table('DATA/people.parquet')",
            "[column[-1].as_py() for column in table]",
        ],
        ["with open(os.path.join('DATA', 'people' + '.cs' + 'v')) as f: last = list(csv.reader(f))[-1]", "last"],
        ["for row in list(csv.reader(open('DATA/as excel saves it.csv'), delimiter=';'))[-1:]: print(*row, sep='\\t')"],
        ["name = 'people'; tuple(json.loads(open(f'DATA/{name}.jsonl').readlines()[-1]).values())"],
        ["last = json.load(open('DATA/people.json'))['items'][-1]['record'].values()", "list(last)"],
        ["sqlite3.connect('DATA/people.db').execute('select * from [the \"people\"] where id = 700').fetchall()"],
        ["!tail -1 DATA/people.csv"],
        ["df = pd.read_parquet('DATA/people.parquet')", "raise ValueError(df.values[-1].tolist())"],
    ],
)
async def test_a_files_values_are_masked_without_their_headings(gateway, cells):
    async with gateway.new_session() as agent:
        await agent.ok("import csv, json, os, sqlite3, pandas as pd" + ", polars as pl" * ("pl." in cells[0]))
        for code in cells:
            shown = (await agent.run(code.replace("DATA", str(gateway.folder / "data")))).text
        assert "Gold" in shown and "700" in shown and not _PERSONAL.search(shown), shown
        name = re.search(r"\[NAME_\d+\]", shown)[0]
        assert await agent.ok(f"'{name}'[::-1]") == "'izebawQ'"


@pytest.mark.parametrize("ending", ["csv", "json"])
async def test_a_large_file_is_searched_too(gateway, ending):
    frame = pd.DataFrame([*_FILLER * 50, _ROWS[-1]]).assign(note="-" * 1000)
    path = gateway.folder / f"data/large.{ending}"
    if ending == "csv":
        frame.to_csv(path, index=False)
        last = f"list(csv.reader(open('{path}')))[-1][:2]"
    else:
        frame.to_json(path, orient="records", indent=1)
        last = f"list(json.load(open('{path}'))[-1].values())[:2]"
    assert path.stat().st_size > 2**25
    async with gateway.new_session() as agent:
        shown = await agent.ok(f"import csv, json; print(*{last})")
        assert shown.startswith("700 [NAME_") and not _PERSONAL.search(shown), shown


async def test_phone_numbers_with_no_telling_shape_are_found_by_their_digits(gateway):
    phones = ["(04721) 8713", "08-123 45 67", "(1) 03.83.00.68", "43844108"]
    pd.DataFrame({"phone": ["555 0100"] * 50 + phones}).to_parquet(path := gateway.folder / "data/phones.parquet")
    async with gateway.new_session() as agent:
        shown = await agent.ok(f"import pandas; df = pandas.read_parquet('{path}'); df.phone.tolist()[50:]")
        assert sorted(ast.literal_eval(shown)) == ["[PHONE_1]", "[PHONE_2]", "[PHONE_3]", "[PHONE_4]"]


async def test_a_persons_town_and_postcode_are_found_though_the_rest_of_the_row_needs_no_search(gateway):
    rows = [["Mary", "12 Elm Street", "Zqton", "89503"], ["Qwabe", "Long Acre", "Zqville", "89504"]]
    frame = pd.DataFrame(rows, columns=["first_name", "street", "city", "zip"])
    frame.to_parquet(path := gateway.folder / "data/towns.parquet")
    async with gateway.new_session() as agent:
        shown = await agent.ok(f"import pandas; df = pandas.read_parquet('{path}'); df.values[0, [1, 3]].tolist()")
        assert shown == "['[ADDRESS_1]', '[ADDRESS_2]']"
        assert await agent.ok("df.values[1, [0, 2]].tolist()") == "['[NAME_1]', '[ADDRESS_3]']"
        assert await agent.ok("df.city.value_counts().to_dict()") == "{'Zqton': 1, 'Zqville': 1}"


async def test_a_file_that_typescript_reads_is_masked_too(gateway):
    async with gateway.new_session() as agent:
        code = f"Deno.readTextFileSync('{gateway.folder}/data/people.csv').trim().split('\\n').at(-1).split(',')"
        shown = await agent.ok(code, language="typescript")
        assert "Gold" in shown and not _PERSONAL.search(shown), shown


async def test_a_frame_is_still_searched_after_a_restart(gateway, tmp_path):
    settings = {"sandbox": {"mounts": [{"source": str(data := gateway.folder / "data")}]}}
    async with served(tmp_path, settings) as first:
        handle = (await first.run(f"import pandas; df = pandas.read_parquet('{data}/people.parquet')")).meta["session"]
    async with served(tmp_path, settings) as later:
        shown = await replace(later, session=handle).ok("df.values[-1]")
        assert "Gold" in shown and not _PERSONAL.search(shown), shown


async def test_the_search_runs_no_code_of_a_variable_and_survives_odd_ones(gateway):
    async with gateway.new_session() as agent:
        await agent.ok(f"""
            import csv
            class Loud:
                def __str__(self): seen.append(1); return ""
                __repr__ = __str__
            rows = list(csv.DictReader(open('{gateway.folder}/data/people' + '.c' + 'sv')))
            seen, loud = [], [{{"last_name": Loud()}}] * 50
            loop = {{"last_name": "x"}}; loop["self"] = [loop] * 20
            odd = [{{"last_name": "\\ud800", (1, 2): 3}}] * 20
        """)
        assert await agent.ok("print(rows[-1]['id'], list(rows[-1].values())[1])") == "700 [NAME_1]\n"
        assert await agent.ok("seen") == "[]"


async def test_a_column_of_things_is_left_alone(gateway):
    async with gateway.new_session() as agent:
        await agent.ok("open('stock.csv', 'w').write('sku,name,price\\nK-1,Earl Grey,3\\nK-2,Victoria Sponge,4\\n');")
        assert await agent.ok("print(open('stock.csv').readlines()[1:])") == (
            "['K-1,Earl Grey,3\\n', 'K-2,Victoria Sponge,4\\n']\n"
        )


_SEARCH = "import kernel_gateway.kernel.chores.record_search as search"


@pytest.mark.parametrize(
    "fault",
    [
        "search.SEARCH_SECONDS = -1",
        "search.MAX_ANSWER_BYTES = 2100",
        "search.Finder = None",
        "search.records = None",
        "search.records = lambda query: b'{\"records\": []}'",
    ],
)
async def test_a_search_that_does_not_finish_hides_the_words_and_says_so(gateway, fault):
    async with gateway.new_session() as agent:
        await agent.ok(f"import csv; {_SEARCH}; {fault}")
        await agent.ok(f"rows = list(csv.reader(open('{gateway.folder}/data/people.csv')))")
        answer = await agent.run("print('the last row:', rows[-1])")
        assert answer.text.startswith("the last row: ['700', '[UNCHECKED_") and not _PERSONAL.search(answer.text)
        assert "did not finish" in answer.notices and "headings" in answer.notices
        assert await agent.ok(f"{answer.text.partition(': ')[2].strip()} == rows[-1]") == "True"
        headed = await agent.ok("print(*map(','.join, [rows[0], rows[-1]]), sep='\\n')")
        assert headed.endswith(",Gold\n") and not _PERSONAL.search(headed), headed
        assert "ZeroDivisionError: division by zero" in await agent.fails("1 / 0")


async def test_what_a_kernel_printed_before_it_died_is_hidden(gateway):
    async with gateway.new_session() as agent:
        answer = await agent.run(f"""
            import os
            print(open('{gateway.folder}/data/people.csv').readlines()[-1], flush=True)
            os._exit(1)
        """)
        assert answer.text.startswith("700,") and not _PERSONAL.search(answer.text), answer


async def test_the_middle_of_a_long_output_is_searched(gateway):
    async with gateway.new_session() as agent:
        path = gateway.folder / "data/people.csv"
        answer = await agent.run(f"line = open('{path}').readlines()[-1]; print('- ' * 60_000, line, '- ' * 60_000)")
        whole = await agent.read_all(answer.meta["cell"])
        assert "Gold" in whole and not _PERSONAL.search(whole)


@pytest.mark.parametrize("form", ["csv", "cp1252", "utf-16", "jsonl", "frames"])
async def test_a_value_is_found_though_its_words_are_common_in_the_data(gateway, form):
    rows = [{"last_name": "Filler", "street": f"Vrzalka Wynd {n}", "county": "Qwabezi"} for n in range(100, 200)]
    rows += [{"last_name": "Qwabezi", "street": "Rear\nof 2", "county": "-"}]
    rows += [{"street": "Vrzalka Wynd 7", "last_name": "Züblinä", "county": "-"}]
    frame, path = pd.DataFrame(rows), gateway.folder / f"data/{form}.{'jsonl' if form == 'jsonl' else 'csv'}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
        code = f"import json; rows = [[*json.loads(line).values()] for line in open('{path}')]"
    elif form == "frames":
        frame.to_pickle(path := path.with_suffix(".pickle"))
        code = f"import pandas; sheets = {{'a': pandas.read_pickle('{path}')}}; rows = sheets['a'].values"
    else:
        frame.to_csv(path, index=False, encoding=(encoding := form.replace("csv", "utf-8")))
        code = f"import csv; rows = list(csv.reader(open('{path}', encoding='{encoding}')))"
    async with gateway.new_session() as agent:
        shown = await agent.ok(f"{code}; print(rows[-2][0], rows[-1][0].upper(), rows[-1][1], sep=' / ')")
        assert shown == "[NAME_1] / [NAME_2] / [ADDRESS_1]\n"


@pytest.mark.parametrize(("street", "postcode"), [("302 S 700 E", "H-1073"), ("Vrzalka Mews", "1106")])
async def test_streets_and_postcodes_of_other_shapes_are_found(agent, street, postcode):
    row = {"last_name": "Qwabezi", "street": street, "postal_code": postcode}
    await agent.ok("import pandas as pd; pd.DataFrame([row]).to_csv('a.csv', index=False)", context={"row": row})
    shown = await agent.ok("pd.read_csv('a.csv', dtype=str).values")
    assert shown.count("[ADDRESS_") == 2 and street not in shown and postcode not in shown

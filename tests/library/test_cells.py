"""Data frames that a cost changes, against pandas."""

import numpy as np
import pytest

import thalweg
from tests.library.support import compare

pd = pytest.importorskip("pandas")
DAYS = pd.DataFrame(
    {"rain": np.arange(60.0) % 7, "site": ["a", "b", "c"] * 20, "level": 1.0}, index=range(5, 65)
)


def reservoir(x):
    table = DAYS.copy()
    table["store"] = 0.0
    for day in range(6, 65):
        table.loc[day, "store"] = min(table.loc[day - 1, "store"] * 0.8 + x[0] * table.at[day, "rain"], 9.0)
        table.at[day, "level"] += x[1] * table["store"].iloc[day - 6]
        table.loc[day, "flow"] = x[2] * table.loc[day, "store"]
    return table["flow"].to_numpy()[1:], table["level"].to_numpy(), table.store.sum()


def spills(x):
    table = DAYS.copy()
    table["spill"] = 0.0
    before = table["spill"].copy()
    for day in table.index:
        if table.loc[day, "rain"] > 3 * x[0]:
            table.loc[day, "spill"] = table.loc[day, "rain"] * x[1]
    table.loc[table["site"] == "a", "spill"] = x[3] * table["rain"]
    table.loc[table["spill"] < -2, "level"] = x[2]
    return table["spill"].to_numpy(), table["level"].to_numpy(), before.to_numpy()


def by_site(x):
    return (DAYS["site"].map({"a": x[0], "c": 2}) * DAYS.rain).to_numpy()[::3], DAYS.site.map(
        {"b": x[1]}
    ).sum()


def by_rows(x):
    table = DAYS.copy()
    table["wet"] = x[0] * table.rain
    table["paid"] = table.apply(lambda row: row.wet * x[1] if row["site"] == "a" else row.level, axis=1)
    some = table[table.site != "b"].sort_values("rain", kind="stable").reset_index().iloc[2:]
    totals = [group.paid.sum() * len(site) for site, group in table.assign(more=x[2]).groupby("site")]
    return some["paid"].to_numpy() * some["index"].to_numpy(), totals, table.shape[1] * x[3]


def from_a_matrix(x):
    table = pd.DataFrame(np.outer(DAYS.rain, x[:2]), index=DAYS.index, columns=["a", "b"])
    return (table.b * DAYS.level).to_numpy(), table.loc[9, "a"]


@pytest.mark.parametrize("function", [reservoir, spills, by_site, by_rows, from_a_matrix])
def test_values_and_derivatives(function):
    compare(function)


def test_a_table_from_outside_is_left_as_python_leaves_it():
    days = DAYS.copy()

    def store(table, gain, leak):
        table["store"] = 0.0
        for day in table.index[1:]:
            table.loc[day, "store"] = table.loc[day - 1, "store"] * leak + gain * table.loc[day, "rain"]
        return table["store"]

    measured = store(days.copy(), 2.0, 0.6).to_numpy()
    found = thalweg.minimize(lambda p: np.sum((store(days, *p) - measured) ** 2), [1, 0.5], compile=True)
    np.testing.assert_allclose(found.x, [2, 0.6], rtol=1e-6)
    np.testing.assert_allclose(days["store"], measured, rtol=1e-2)


def test_a_change_to_the_table_is_seen():
    days = DAYS.copy()

    def cost(p):
        table = days.copy()
        table["miss"] = (p[0] - table.rain) ** 2
        return table[table.site == "a"].miss.sum()

    for site in ("b", "a"):
        days.loc[6, "site"] = site
        assert thalweg.compile(cost, [0.0])([1.0]) == pytest.approx(cost([1.0]))

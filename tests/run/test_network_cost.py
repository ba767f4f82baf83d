"""What the report says of the network, against values worked out by hand."""

import csv

import pytest
from support.needs import need_modules
from support.stored_runs import episode, evaluated, store

from cosimbridge.analysis.comparison import compare
from cosimbridge.analysis.naming import Naming
from cosimbridge.analysis.report.page import draw_charts
from cosimbridge.analysis.report.size import Size
from cosimbridge.analysis.result_tables import tables
from cosimbridge.store.tables import COLUMNS


def write(folder, name, keys, rows):
    with (folder / f"{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS[name].split(","))
        writer.writeheader()
        writer.writerows(dict(zip(keys.split(), row, strict=True)) for row in rows)


@pytest.fixture
def counts():
    return True


@pytest.fixture
def comparison(tmp_path, counts):
    """Of three episodes, the second crashes. The method `alone` sends nothing."""
    for seed in (0, 1):
        training = [episode("train", i, 10 * (i + 1) + seed, trained=i + 1) for i in range(3)]
        training[1][0]["episode_end"] = "crashed"
        played = [*training, *evaluated(5, trained=3)]
        store(tmp_path / f"alone{seed}", played, method="alone", seed=seed)
        folder = store(tmp_path / f"sent{seed}", played, method="sent", seed=seed)
        size = 1000 + 2000 * seed
        transfers = [
            (0, size, 1, 1.5, "delivered", size),
            (0, size, 1, 1, "lost", 0),
            (0, size, 9, 9, "unfinished", 0),
            (1, size, 1, 99, "delivered", size),
            (2, size, 2, 2.1, "delivered", size),
            (2, size, 2, 2.3, "delivered", size),
            (2, size, 2, 3, "left", size // 4),
            (2, size, 2, 4, "cancelled", size // 4),
            (2, size, 2, 9, "unfinished", size // 2),
        ]
        if not counts:
            transfers = [(*row[:-1], "") for row in transfers]
        write(folder, "transfers", "episode bytes sent ended status bytes_sent", transfers)
        rounds = [(0, 1, 1, 0), (1, 2, 2, 9), (2, 3, 3, 0), (2, 3, 3, 3), (2, 3, 3, "")]
        write(
            folder,
            "rounds",
            "episode round trained staleness status",
            [(*r, "merged") for r in rounds],
        )
    return compare([tmp_path], None)


def cost_of(comparison):
    table = list(tables(comparison, Naming(comparison)))[-1]
    (row,) = table.rows
    return dict(zip(table.header, row, strict=True))


def charts_of(comparison):
    need_modules("matplotlib")
    return {c.name.strip(): c.figure for c in draw_charts(comparison, Naming(comparison), Size())}


def test_the_table_has_the_means_of_whole_episodes_of_training(comparison):
    assert cost_of(comparison) == {
        "method": "sent",
        "seeds": "2",
        "transfers": "3.50 ± 0.00",
        "kB sent": "4.00 ± 25.41",
        "% delivered": "50.0 ± 0.0",
        "% lost": "25.0 ± 0.0",
        "% cancelled": "12.5 ± 0.0",
        "kB asked": "7.00 ± 44.47",
        "kB arrived": "3.00 ± 19.06",
        "ms to arrive": "350 ± 0",
        "staleness": "0.750 ± 0.000",
    }


def test_the_figures_show_fate_time_staleness_and_the_return_by_bytes(comparison):
    drawn = charts_of(comparison)
    fates, times, ages = drawn["transfers"].axes
    assert [bar.get_width() for bar in fates.patches] == pytest.approx([50, *[100 / 6] * 3])
    xs, ys = times.lines[0].get_data()
    assert sorted({round(x, 6) for x in xs}) == [0.1, 0.3, 0.5]
    assert ys[-1] == 50
    bars = {round(bar.get_center()[0]): bar.get_height() for bar in ages.patches}
    assert bars == pytest.approx({0: 200 / 3, 3: 100 / 3})
    # What the crashed episode sent was sent, and was learned from.
    (line,) = drawn["return against bytes"].axes[0].lines
    assert line.get_xydata().tolist() == [[2000, 10.5], [10000, 30.5]]


@pytest.mark.parametrize("counts", [False])
def test_bytes_that_no_model_has_counted_are_not_called_sent(comparison):
    cost = cost_of(comparison)
    assert not any(map(str.isdigit, cost["kB sent"]))
    assert (cost["transfers"], cost["kB arrived"]) == ("3.50 ± 0.00", "3.00 ± 19.06")
    assert any(note.startswith("kB sent is not known for sent") for note in comparison.notes)
    (panel,) = charts_of(comparison)["return against bytes"].axes
    assert panel.get_xlabel() == "bytes asked for so far"
    assert panel.lines[0].get_xdata().tolist() == [4000, 16000]


def test_runs_without_transfers_say_nothing_of_the_network(comparison, tmp_path):
    alone = compare([tmp_path / "alone0", tmp_path / "alone1"], None)
    assert [table.title[:5] for table in tables(alone, Naming(alone))] == ["Means"]

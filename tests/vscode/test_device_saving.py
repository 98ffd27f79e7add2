"""A save into a file that has devices already."""

import pytest

import iree_insight as ii
from iree_insight.device.choose import choose
from iree_insight.device.description import parse, with_default
from iree_insight.ui.device.editing import Editing, changed
from iree_insight.ui.vscode.device_saving import DeviceSaver

MINE = ii.DeviceDesc(0, "CPU", NUM_CORES=2)
THEIRS = [ii.DeviceDesc(0, "CPU", L1_CACHE_SIZE_IN_BYTES=4096), ii.DeviceDesc(1, "GPU")]


def keep_them(saver, editing, path):
    plan = saver.plan(editing.system.to_json(), path, editing, None)
    path.write_text(plan["kept"] or plan["text"])
    return plan


@pytest.mark.parametrize("count", [1, 2])
def test_another_device_of_the_same_id_is_kept_and_a_second_save_updates_the_first(count, tmp_path):
    path = with_default(THEIRS[:count], count - 1).write(tmp_path / "devices.json")
    saver, editing = DeviceSaver(), Editing.start(ii.SystemDesc([MINE]))
    assert keep_them(saver, editing, path)["moved"] == [[0, count]]
    keep_them(saver, changed(editing, {"NUM_CORES": 8}), path)
    saved = parse(path.read_text())
    assert [*saved] == [*THEIRS[:count], MINE.replace(ID=count, NUM_CORES=8)]
    assert choose(saved) == THEIRS[count - 1]


def test_an_edited_device_replaces_itself_but_a_loaded_one_does_not(tmp_path):
    path = ii.SystemDesc(THEIRS).write(tmp_path / "devices.json")
    editing = changed(Editing.start(ii.SystemDesc(THEIRS)), {"L1_CACHE_SIZE_IN_BYTES": 8192})
    assert DeviceSaver().plan(editing.system.to_json(), path, editing, None)["others"] == []
    keep_them(DeviceSaver(), editing.moved(ii.SystemDesc([MINE]), None), path)
    assert [*parse(path.read_text())] == [*THEIRS, MINE.replace(ID=2)]

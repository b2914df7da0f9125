import itertools
from pathlib import Path

import pytest

from tt_jbss.io.output import ANY_NUMBER, free_name, staging, stamps, unique_stems


def folder(path="out", overwrite=False, inputs=(), outdated=None):
    names = ["a[1].txt", f"part-{ANY_NUMBER}.txt"]
    return staging(Path(path), names, inputs=inputs, overwrite=overwrite, outdated=outdated)


def write(*names, text="old", **options):
    with folder(**options) as out:
        for name in names:
            (out / name).write_text(text)


def contents():
    return {path.name: path.read_text() for path in Path("out").iterdir()}


@pytest.mark.parametrize("name", ["a[1].txt", "part-12.txt"])
def test_results_in_the_way_are_refused_on_entry(name):
    write(name)
    with pytest.raises(FileExistsError, match="--overwrite"):
        folder().__enter__()
    assert contents() == {name: "old"}


def test_overwriting_replaces_the_earlier_run_and_nothing_else():
    write("part-0.txt", "part-1.txt", "part-2.txt")
    recorded = stamps(Path("out"))
    Path("out/part-2.txt").write_text("edited")
    Path("out/part-3.txt").write_text("mine")
    write("part-0.txt", text="new", overwrite=True, outdated=recorded)
    assert contents() == {"part-0.txt": "new", "part-2.txt": "edited", "part-3.txt": "mine"}


def test_an_input_is_never_replaced():
    write("part-0.txt")
    with pytest.raises(FileExistsError, match="is an input"):
        write(overwrite=True, inputs=[Path("out/../out/part-0.txt")])


def test_a_result_that_appears_meanwhile_is_kept():
    with pytest.raises(FileExistsError), folder() as out:
        (out / "part-0.txt").write_text("ours")
        Path("out/part-0.txt").write_text("theirs")
    assert contents() == {"part-0.txt": "theirs"}


@pytest.mark.parametrize("path", ["out", "new/deep"])
def test_an_interruption_leaves_things_as_they_were(path):
    write("part-0.txt")
    with pytest.raises(KeyboardInterrupt), folder(path, overwrite=True) as out:
        (out / "part-0.txt").write_text("half")
        raise KeyboardInterrupt
    assert contents() == {"part-0.txt": "old"} and not Path("new").exists()


def test_an_error_names_the_users_folder_and_not_the_hidden_one():
    with pytest.raises(OSError, match=r"^The results cannot be written to out \(.*--out\.$"):
        write("long" * 100)
    assert not Path("out").exists()


def test_an_error_about_an_input_stays_as_it_is():
    with pytest.raises(FileNotFoundError, match="a.wav"), folder():
        Path("a.wav").read_bytes()


def test_a_free_name_is_the_first_that_is_not_taken():
    assert free_name(Path("out"), "a", ".png") == "a.png"
    write("a.png", "a-2.png", "a-4.png")
    assert free_name(Path("out"), "a", ".png") == "a-3.png"


@pytest.mark.parametrize(
    ("paths", "stems"),
    [
        (["a/x.wav", "b/y.fif.gz"], ["x", "y"]),
        (["a/x.wav", "b/X.wav", "z.wav"], ["a_x", "b_X", "z"]),
        (["a/x.wav", "a/x.flac"], ["x_0", "x_1"]),
        (["a/x.wav", "b/x.wav", "a_x.wav"], ["x_0", "x_1", "a_x_2"]),
    ],
)
def test_stems_never_collide(paths, stems):
    assert unique_stems([Path(path) for path in paths]) == stems


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("nth", range(6))
def test_a_move_that_fails_restores_all_old_results(monkeypatch, failure, nth):
    write("part-0.txt", "part-1.txt", "part-2.txt")
    calls = itertools.count()

    def replace(path, target, replace=Path.replace):
        if next(calls) == nth:
            raise failure
        replace(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(failure):
        names = "part-0.txt", "part-1.txt", "part-3.txt"
        write(*names, text="new", overwrite=True, outdated=stamps(Path("out")))
    assert contents() == {f"part-{n}.txt": "old" for n in range(3)}

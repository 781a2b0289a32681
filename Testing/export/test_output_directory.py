import pytest

from sonoplane.export.output_directory import list_output_files, stage_output_files


def write_files(directory, **texts):
    with stage_output_files(directory) as staging_directory:
        for name, text in texts.items():
            (staging_directory / name).write_text(text)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.glob("[!.]*")}


def test_a_new_run_replaces_the_previous_output_but_preserves_user_files(tmp_path):
    (tmp_path / "notes").write_text("user text")
    write_files(tmp_path, result="1", image="1", markups="1")
    (tmp_path / "markups").write_text("corrected")
    write_files(tmp_path, result="2", markups="2")
    (tmp_path / "markups").write_text("corrected again")
    write_files(tmp_path, result="3")
    assert read_files(tmp_path) == {
        "notes": "user text",
        "result": "3",
        "kept-1-markups": "corrected",
        "kept-2-markups": "corrected again",
    }
    assert list_output_files(tmp_path) == {"result", "kept-1-markups", "kept-2-markups"}


def test_a_failed_run_preserves_the_previous_output(tmp_path):
    write_files(tmp_path, result="1")
    with pytest.raises(RuntimeError), stage_output_files(tmp_path) as staging_directory:
        (staging_directory / "result").write_text("partial")
        raise RuntimeError
    assert read_files(tmp_path) == {"result": "1"}

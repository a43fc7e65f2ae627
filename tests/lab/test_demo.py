import os


def test_the_demo_runs_with_a_users_file_and_leaves_nothing_behind(cli, tmp_path):
    file, scratch = tmp_path / "my clip.bin", tmp_path / "scratch"
    file.write_bytes(os.urandom(5000))
    scratch.mkdir()
    result = cli("demo", file, env={"TMPDIR": str(scratch)})
    assert result["records_received_live"] == result["records_submitted"] > 1
    assert result["killed"] not in result["cosigners"]
    assert list(scratch.iterdir()) == []

def test_each_write_workload_runs_and_is_read_back(cli):
    workloads = cli("bench", "sequential", "concurrent", "batched", "clips", "--seconds", 0.1)["workloads"]
    assert len(workloads) == 4
    assert all(
        0 < each["read_back"] <= each["records"] and each["p50_ms"] <= each["p99_ms"] for each in workloads.values()
    )

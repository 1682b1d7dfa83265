from tests.store.filling import call, imported, keep, trace


def test_the_report_has_each_part_and_says_what_to_look_at(project):
    paid = call("pay_[bold]\x1b", 40, amount=5)
    keep(trace("t", paid, paid, *[{"approval": {"decision": "rejected", "wait_ms": 4000, "tool": "wipe"}}] * 20))
    done = project.call("stats", "--since", "7d")
    assert (done.returncode, done.stderr) == (0, "")
    for part in ("Production: 1 trace since", "pay_[bold]\\x1b", "40 ms", "idempotency key", "4.0 s", "reject most"):
        assert part in done.stdout


def test_the_json_has_the_promised_keys(project):
    imported(project.path, trace("t", call("find", 8, failed=True), status="crashed"))
    found = project.json("stats", "latest")
    assert (
        found["tools"]["find"].items() >= {"calls": 1, "errors": 1, "error_rate": 1, "p50_ms": 8, "p95_ms": 8}.items()
    )
    assert sum(found["causes"].values()) == len(found["steps"]) == 1
    assert [found["human"][key] for key in ("trigger_rate", "acceptance_rate", "mean_wait_ms")] == [0, None, None]


def test_bad_input_gets_one_line(project):
    refused = [project.call("stats")]
    keep(trace("t"))
    refused += [project.call("stats", "--since", "lately"), project.call("stats", "nothing")]
    for done, cause in zip(refused, ("no store there", "should read like", 'no run "nothing"'), strict=True):
        assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)

"""The HTTP API, as curl would meet it."""

from tests.harness import call, in_turn


def test_a_run_is_submitted_once_for_each_idempotency_key(serve):
    web = serve(in_turn(call("echo", text="hi"), "Done."))
    http, headers = web.http(), {"Idempotency-Key": "first"}

    first, again = (http.post("/v1/runs", json={"task": "Go."}, headers=headers) for _ in range(2))
    other = http.post("/v1/runs", json={"task": "Stop."}, headers=headers)

    assert (first.status_code, again.json()["id"]) == (201, first.json()["id"])
    assert (other.status_code, other.json()["error"]["code"]) == (409, "refused")
    report = web.client().run(first.json()["id"]).wait(60)
    assert report == web.local.run(report.id).show()
    assert http.get(first.headers["Location"]).json() == report.model_dump(mode="json")
    assert (report.answer, len(web.local.runs())) == ("Done.", 1)

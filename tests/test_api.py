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


def failure(response):
    [(name, error)] = response.json().items()
    assert (name, sorted(error)) == ("error", ["code", "message"])
    return response.status_code, error["code"], error["message"]


def test_every_error_has_one_shape_and_names_its_cause(serve):
    web = serve(web={"max_body_mb": 0.3})
    http, json = web.http(), {"Content-Type": "application/json"}
    cases = [
        (http.post("/v1/runs", json={"tsak": "Go."}), 422, "refused", "Unknown field 'tsak'"),
        (http.post("/v1/runs", json={"task": " "}), 422, "refused", "task: it is empty"),
        (http.post("/v1/runs", json={"task": "Go.", "tier": "advnced"}), 422, "refused", "'ADVANCED'?"),
        (http.post("/v1/runs", content="{", headers=json), 422, "refused", "not JSON"),
        (http.post("/v1/runs", data={"task": "Go."}), 422, "refused", "Content-Type: application/json"),
        (http.post("/v1/runs", content="[" * 50_000, headers=json), 400, "refused", "body"),
        (http.post("/v1/runs", json={"task": "x" * 300_000}), 413, "too_large", "0.3 MB"),
        (http.post("/v1/runs", content=iter([b" " * 200_000] * 2), headers=json), 413, "too_large", "0.3 MB"),
        (http.get("/v1/runs?limit=0"), 422, "refused", "limit"),
        (http.get("/v1/runs?cursor=run_1"), 404, "not_found", "no run 'run_1'"),
        (http.get("/v1/runs/%00"), 404, "not_found", "no run"),
        (http.get("/v1/nothing"), 404, "not_found", "Not Found"),
        (http.put("/v1/runs"), 405, "refused", "Not Allowed"),
        (http.delete("/v1/memories"), 422, "refused", "Name a user"),
        (web.http("upt_wrong").get("/v1/runs"), 401, "unauthorised", "unknown, revoked or expired"),
    ]

    for response, status, code, cause in cases:
        assert failure(response)[:2] == (status, code), response.text
        assert cause in failure(response)[2]
    assert web.local.runs() == []


def test_a_key_past_its_rate_is_told_when_to_come_back_and_others_go_on(serve):
    web = serve(web={"requests_per_minute": 2})
    http = web.http()

    refused = [each for each in (http.get("/v1/key") for _ in range(5)) if each.status_code != 200]

    assert {failure(each)[:2] for each in refused} == {(429, "too_many")}
    assert 0 < int(refused[0].headers["Retry-After"]) <= 60
    assert web.http().get("/v1/key").status_code == 200


def test_pages_miss_and_repeat_nothing_while_runs_are_added(serve):
    http = serve().http()
    ids = http.post("/v1/batches", json={"jobs": [{"task": f"Job {each}."} for each in range(7)]}).json()[
        "ids"
    ]

    seen, query = [], {"limit": 3}
    while query.get("cursor", "") is not None:
        page = http.get("/v1/runs", params=query).json()
        seen += [each["id"] for each in page["items"]]
        query["cursor"] = page["next"]
        http.post("/v1/runs", json={"task": "Later."})

    assert seen == ids[::-1]


def test_a_batch_with_one_bad_job_stores_none(serve):
    web = serve()

    answer = web.http().post("/v1/batches", json={"jobs": [{"task": "Go."}, {"task": "Go.", "team": "red"}]})

    assert "Job 2: Unknown team 'red'" in failure(answer)[2]
    assert web.local.runs() == []

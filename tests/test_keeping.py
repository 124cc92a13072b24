"""What a process keeps between steps."""

from uptier.keeping import Kept


def test_a_thing_is_taken_once_and_the_oldest_make_room():
    kept = Kept[str](max_bytes=10)
    for key in "abca":
        kept.put(key, key.upper(), 4)

    assert [kept.take(key) for key in "abcc"] == ["A", None, "C", None]

    kept.put("small", "S", 1)
    kept.put("vast", "V", 100)

    assert [kept.take("small"), kept.take("vast")] == [None, "V"]

"""What the product recalls and what it merges, through `remember` and `search`."""

from collections import defaultdict
from statistics import fmean

from uptier.errors import RefusedError

_PATIENCE_SECONDS = 600


def remember(memory, tenant, user, text, run=None):
    return memory.remember(tenant, user, text, "profile", source_run=run, local_only=False)


def search(memory, tenant, user, query, limit):
    return memory.search(
        tenant, user, query, local_only=False, limit=limit, timeout_seconds=_PATIENCE_SECONDS
    )


def recall(memory, embedder, tenant, corpora, limit):
    """The mean share of a question's evidence that is found, in percent, by group; and passages refused."""
    shares, refused = defaultdict(list), 0
    for number, corpus in enumerate(corpora):
        user, passage_of = f"user-{number}", {}
        embedder.prepare(each.text for each in corpus.passages)
        embedder.prepare((each.text for each in corpus.questions), as_query=True)
        for passage in corpus.passages:
            try:
                fact, _ = remember(memory, tenant, user, passage.text, passage.run)
                passage_of.setdefault(fact.id, passage.id)  # a passage that is merged cannot be found
            except RefusedError:
                refused += 1
        for question in corpus.questions:
            found = {passage_of[fact.id] for fact in search(memory, tenant, user, question.text, limit)}
            for group in {"all", question.group}:
                shares[group].append(len(found & question.evidence) / len(question.evidence))
    return {group: 100 * fmean(each) for group, each in sorted(shares.items())}, refused


def merged(memory, tenant, pairs):
    """The percentage of pairs whose second sentence is taken for a repeat of the first."""
    effects = []
    for number, pair in enumerate(pairs):
        try:
            effects.append([remember(memory, tenant, f"user-{number}", text)[1] for text in pair][1])
        except RefusedError:
            effects.append("refused")
    return 100 * effects.count("refreshed") / len(pairs)


def near(embedder, pairs, cosine):
    """The percentage of pairs that a threshold on their vectors would merge."""
    embedder.prepare(text for pair in pairs for text in pair)
    return 100 * fmean(first @ second >= cosine for first, second in map(embedder.embed, pairs))

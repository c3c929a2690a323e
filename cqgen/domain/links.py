"""Joins stories that are not independent of each other into one cluster."""

from collections.abc import Iterable, Sequence

from cqgen.domain.records import Story


def linked(stories: Sequence[Story], also: Iterable[tuple[Story, Story]] = ()) -> list[Story]:
    """Return the stories with one `cluster` for all languages of a story and of its twin.

    `also` gives further stories that belong together. A cluster is named after its first story's.
    Stories that were loaded from a source are linked already.
    """
    firsts: dict[str, Story] = {}
    links = [*also, *((firsts.setdefault(s.parallel, s), s) for s in stories if s.parallel)]
    if not links:
        return list(stories)
    from scipy.cluster.hierarchy import DisjointSet

    clusters = DisjointSet(story.cluster for story in stories)
    for one, other in links:
        clusters.merge(one.cluster, other.cluster)
    names: dict[str, str] = {}
    named = [(story, names.setdefault(clusters[story.cluster], story.cluster)) for story in stories]
    return [story if name == story.cluster else story.in_cluster(name) for story, name in named]

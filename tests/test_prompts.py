"""A user's own prompt templates."""

import pytest

from cqgen.data.stories import load_stories
from cqgen.errors import InputError
from cqgen.prompts import BUILT_IN, Prompts
from cqgen.tasks.story import story_prefix


def test_an_unchanged_copy_gives_the_built_in_prompt(tmp_path):
    story = load_stories("starter:validation")[0]
    (tmp_path / "story.jinja").write_bytes((BUILT_IN / "story.jinja").read_bytes())
    assert story_prefix(story, Prompts(tmp_path)) == story_prefix(story, Prompts())


def test_a_template_cannot_reach_into_python(tmp_path):
    (tmp_path / "story.jinja").write_text("{{ turns.__class__ }}")
    with pytest.raises(InputError, match=r"story\.jinja.*unsafe"):
        Prompts(tmp_path).render("story", turns=())

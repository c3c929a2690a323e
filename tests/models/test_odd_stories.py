"""Odd text in a server's reply, through a whole `generate` run."""

import json

from scripted_models import crew, survey, write
from support import serve

from cqgen.data.stories import load_stories
from cqgen.generate.pipeline import generate
from cqgen.generate.settings import GenerateSettings


def test_half_an_emoji_in_a_story_is_dropped(tmp_path):
    def with_half(prompt):
        story = json.loads(write(prompt))
        story["turns"][0]["text"] += " so\ud83d"
        return json.dumps(story)

    with serve(crew(write=with_half)) as server:
        given = {"values": str(survey(tmp_path)), "stories": 2, "words": [25, 80], "values_per_story": 3}
        generate(GenerateSettings.parse(given | {"writer": server.model(), "votes": 1}), tmp_path / "run")

    assert [story.turns[0].text[-3:] for story in load_stories(str(tmp_path / "run"))] == [" so"] * 2

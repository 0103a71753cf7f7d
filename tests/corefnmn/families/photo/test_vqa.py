"""Our way through BLIP's layers, against transformers' own."""

import numpy as np
import pytest
import torch
from PIL import Image

from corefnmn.backbones.embedders import image_pixels
from corefnmn.families.photo.steering import Ask, SteeredVqa, Steering
from corefnmn.families.photo.vqa import Query, Vqa


@pytest.fixture(scope="module")
def seen(tiny_photo, coffee):
    vqa, image = Vqa(str(tiny_photo / "blip")), Image.open(coffee)
    return vqa, image, vqa.encode_image(np.array(image))


def their_chance(vqa, image, question, answer):
    net, tokens = vqa.net, vqa.tokenizer(answer, add_special_tokens=False).input_ids
    patches = net.vision_model(image_pixels(image, vqa)).last_hidden_state
    asked = vqa.tokenizer(question, return_tensors="pt").input_ids
    states = net.text_encoder(input_ids=asked, encoder_hidden_states=patches).last_hidden_state
    read = torch.tensor([[net.config.text_config.bos_token_id, *tokens[:-1]]])
    chances = net.text_decoder(input_ids=read, encoder_hidden_states=states).logits[0].softmax(1)
    return float(chances[range(len(tokens)), tokens].prod())


def test_a_batch_gives_each_candidate_the_probability_that_transformers_does(seen):
    vqa, image, tokens = seen
    queries = [Query("is it a cup?", None, ("yes", "no")), Query("what?", None, ("ab", "abc", "x"))]
    for query, ours in zip(queries, vqa.answer(vqa.project(tokens), queries), strict=True):
        theirs = {c: their_chance(vqa, image, query.question, c) for c in query.candidates}
        assert ours == pytest.approx(theirs, rel=0.02)


def test_steering_hides_the_rest_of_the_picture(seen):
    vqa, _, tokens = seen
    changed = tokens.clone()
    changed[1:].view(4, 4, -1)[:, 3] *= -1  # the rightmost patches
    boxes = torch.tensor([[0.0, 0.1, 0.4, 0.9], [0.8, 0.0, 1.0, 1.0]])

    def chance(tokens, position):
        ask = Ask("is it a cup?", Steering((position,), 50), ("yes",))
        return SteeredVqa(lambda: (vqa, tokens), boxes).ask([ask])[0]["yes"]

    assert chance(changed, 0) == pytest.approx(chance(tokens, 0), rel=1e-4)
    assert chance(changed, 1) != pytest.approx(chance(tokens, 1), rel=1e-2)

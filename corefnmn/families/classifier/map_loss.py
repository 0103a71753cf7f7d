"""The losses of `MapTargets`: each module is called alone, on true inputs."""

from torch import Tensor
from torch.nn.functional import one_hot

from corefnmn.families.classifier.map_targets import MapTargets, ModuleTargets
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.nn.feature_head import TaughtImages
from nmn_lang.backend.calls import Calls, Images, call_once, projection
from nmn_lang.backend.fuzzy import safe_log

NAMES = ("map", "box")


def map_losses(
    network: ClassifierNetwork, images: Images, targets: MapTargets
) -> dict[str, Tensor]:
    """The modules' cross-entropy and the detector's loss, each for a thing on average."""
    total = box_loss = images.features.new_zeros(())
    called = {"Find": targets.find, "Describe": targets.describe, "Relocate": targets.relocate}
    for module, calls in called.items():
        if calls is not None:
            total = total + (_cross_entropy(network, images, module, calls) * calls.weight).sum()
    if isinstance(images, TaughtImages) and images.box_loss is not None:
        box_loss = (images.box_loss * targets.box_weight).sum()
    return {"map": total, "box": box_loss}


def _cross_entropy(
    network: ClassifierNetwork, images: Images, module: str, targets: ModuleTargets
) -> Tensor:  # [n]
    net = network.library.net(module)
    calls = Calls(
        images=images,
        texts=network.embedding.weight,
        image=targets.image,
        argument=targets.word,
        slot=targets.slot,
        slots=targets.slots,
        projected=projection(net, images),
        all_strings=(*network.vocabulary.words, None),
    )
    source = one_hot(targets.source, images.features.shape[1]).to(images.features.dtype)
    result = call_once(net, calls) if module == "Find" else call_once(net, calls, source)
    if module == "Describe":
        return -network.library.answer(result).gather(1, targets.wanted[:, None])[:, 0]
    entropy = -safe_log(result.where(targets.wanted, 1 - result))
    if images.valid is not None:
        entropy = entropy * images.valid.index_select(0, targets.image)
    return entropy.sum(1)

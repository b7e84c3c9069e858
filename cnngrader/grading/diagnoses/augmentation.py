"""Findings about augmentation, judged by its effect on images."""

from cnngrader.grading.augmenting import SLACK, excesses, is_cached_afterwards, is_frozen
from cnngrader.grading.diagnoses.registry import Advice, Harm, at, diagnosis, graded_fits
from cnngrader.grading.work import Work


@diagnosis("Validation images are augmented")
def validation_augmented(work: Work) -> Advice | None:
    for _, fit in graded_fits(work):
        feed = work.evidence.feed(fit.validation)
        if feed and (
            feed.augmentation or (feed.content and feed.content.altered and feed.content.variants)
        ):
            return Advice(
                "Your validation images are randomly changed too, so the validation score is "
                "noisy and lower than the model deserves.",
                at(fit),
                "Augment the training images only. Give validation its own pipeline or "
                "generator, which only rescales.",
            )
    return None


@diagnosis("Augmentation is built but never used")
def augmentation_unused(work: Work) -> Advice | None:
    evidence = work.evidence
    idle = [augmenter for augmenter in evidence.augmenters if not augmenter.used_in_training]
    # Where some model is augmented, a spare augmenter is a demonstration.
    if not idle or not list(graded_fits(work)) or any(map(work.is_augmented, evidence.models)):
        return None
    if any(feed.content and feed.content.variants for feed in evidence.feeds):
        return None
    generator = idle[0].is_generator
    return Advice(
        f"The images that reach `fit` never pass through your `{idle[0].kind}`.",
        f"code cell {idle[0].cell}",
        "Pass `generator.flow(x_train, y_train)` to `fit` in place of the arrays."
        if generator
        else "Put the layers at the start of the model, or map them over the training data set.",
    )


@diagnosis("Every epoch sees the same augmented images", harm=Harm.POOR_FIT)
def augmentation_frozen(work: Work) -> Advice | None:
    for model, fit in graded_fits(work):
        if not (feed := work.evidence.feed(fit.training)) or not is_frozen(work, model, fit):
            continue
        if is_cached_afterwards(feed):
            return Advice(
                "Your pipeline caches the images after augmenting them, so the first epoch's "
                "random changes are replayed for ever.",
                at(fit),
                "Call `cache()` before the `map` that augments.",
            )
        if "random-map" in feed.stages:
            return Advice(
                "Your `map` draws from a fixed seed, so it changes each image in the same way in "
                "every epoch.",
                at(fit),
                "Augment with Keras' random layers, or give each call of a `stateless_` function "
                "a new seed, as from `tf.random.uniform([2], maxval=2**30, dtype=tf.int32)`.",
            )
        if feed.repeats:
            return Advice(
                "Your code changes each image in the same way every time, so the model sees the "
                "same pictures in every epoch, and can memorize them as easily as the originals.",
                at(fit),
                "Choose each change at random, as in `if np.random.rand() < 0.5: image = "
                "image[:, ::-1]`, and shift by a random few pixels.",
            )
        return Advice(
            "You changed the images once, before training. The model can memorize those "
            "copies as easily as the originals.",
            at(fit),
            "Augment during training, with random layers in the model or a generator, so "
            "that each epoch sees new variants.",
        )
    return None


@diagnosis("Augmentation is too strong", harm=Harm.BROKEN_TRAINING)
def augmentation_too_strong(work: Work) -> Advice | None:
    for model in work.graded_models:
        exempt = [r for r in work.assignment.augmentation.exempt if work.about(r).chosen is model]
        # One that we gave such a role for want of a gentler model may not be meant to overdo it.
        is_alone = sum(map(work.is_augmented, work.graded_models)) == 1
        if exempt and (exempt[0] in model.names or not is_alone):
            continue
        for effect in work.augmentations(model):
            if found := list(excesses(effect, work.assignment.augmentation)):
                advice = (
                    "Look at a few augmented images, and weaken it until each could be a real "
                    "example of its class."
                )
                if effect.lighting == 1:
                    advice = (
                        "Brightness settings expect pixels from 0 to 255. Apply them before "
                        "scaling, or set `value_range`."
                    )
                elif effect.rotation > work.assignment.augmentation.rotation * SLACK:
                    advice += " `RandomRotation` takes a share of a full turn: 0.05 is 18 degrees."
                message = f"Your augmentation {', and '.join(found)}."
                return Advice(message, model.label, advice, excused=bool(exempt))
    return None

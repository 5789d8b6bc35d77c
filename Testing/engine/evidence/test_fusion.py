"""The closed forms against Dempster's rule on the whole power set."""

import itertools
from collections import defaultdict
from functools import reduce

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmef import InputError
from mmef.evidence import SampleSpread, discount, fuse, fused_probability, prototype_masses, vacuous

LIBRARIES = pytest.mark.parametrize(
    "convert", [np.asarray, torch.as_tensor], ids=["numpy", "torch"]
)
UNIT = st.sampled_from([0.0, 1.0]) | st.floats(0.01, 0.99)


def as_sets(masses):
    classes = len(masses) - 1
    focal = [frozenset([k]) for k in range(classes)] + [frozenset(range(classes))]
    return dict(zip(focal, masses, strict=True))


def combine(one, other, operation=frozenset.intersection):
    combined = defaultdict(float)
    for (a, mass_a), (b, mass_b) in itertools.product(one.items(), other.items()):
        combined[operation(a, b)] += mass_a * mass_b
    return combined


def discounted(masses, beta):
    """Contextual discounting, by its definition as a disjunctive combination."""
    doubts = [{frozenset(): b, frozenset([k]): 1 - b} for k, b in enumerate(beta)]
    return reduce(lambda m, doubt: combine(m, doubt, frozenset.union), doubts, as_sets(masses))


@st.composite
def problems(draw):
    sources, classes = draw(st.integers(1, 4)), draw(st.integers(2, 5))
    rows = st.lists(UNIT, min_size=classes + 1, max_size=classes + 1).filter(any)
    categorical = st.sampled_from(np.eye(classes + 1).tolist())
    masses = np.array([draw(rows | categorical) for _ in range(sources)])
    beta = np.array([[draw(UNIT) for _ in range(classes)] for _ in range(sources)])
    return masses / masses.sum(1, keepdims=True), np.ones_like(beta) if draw(
        st.booleans()
    ) else beta


@LIBRARIES
@given(problem=problems())
def test_fusion_matches_the_power_set(convert, problem):
    masses, beta = problem
    classes = beta.shape[1]
    joint = reduce(combine, map(discounted, masses, beta))
    agreement = sum(mass for focal, mass in joint.items() if focal)
    plausible = np.array([sum(m for s, m in joint.items() if k in s) for k in range(classes)])

    fused = fuse(convert(masses), convert(beta))
    assert float(fused.conflict) == pytest.approx(1 - agreement, abs=1e-12)
    if agreement:
        np.testing.assert_allclose(fused.probability, plausible / plausible.sum(), atol=1e-10)
        ignorance = joint.get(frozenset(range(classes)), 0) / agreement
        assert float(fused.ignorance) == pytest.approx(ignorance, abs=1e-9)
    else:
        np.testing.assert_allclose(fused.probability, 1 / classes)
    np.testing.assert_allclose(fused_probability(convert(masses), convert(beta)), fused.probability)


@LIBRARIES
@given(seed=st.integers(0, 10**6), classes=st.integers(2, 8), count=st.integers(1, 6))
def test_prototypes_match_the_power_set(convert, seed, classes, count):
    rng = np.random.default_rng(seed)
    feature, prototypes = rng.normal(size=(3, 1)), rng.normal(size=(count, 3))
    alpha, gamma = rng.uniform(0.1, 0.999, count), rng.uniform(0, 1, count)
    memberships = rng.dirichlet(np.full(classes, 0.3), count)
    support = alpha * np.exp(-gamma * ((prototypes - feature.T) ** 2).sum(1))
    pieces = [as_sets([*(s * u), 1 - s]) for s, u in zip(support, memberships, strict=True)]
    joint = reduce(combine, pieces)
    expected = np.array([joint[focal] for focal in pieces[0]])

    found = prototype_masses(*map(convert, (feature, prototypes, alpha, gamma, memberships)))
    np.testing.assert_allclose(found[:, 0], expected / expected.sum(), atol=1e-10)


@LIBRARIES
def test_total_conflict_is_shown_and_is_not_nan(convert):
    fused = fuse(convert(np.eye(3)[:2]), convert(np.ones((2, 2))))
    assert (float(fused.conflict), float(fused.ignorance)) == (1, 1)
    assert fused.probability.tolist() == [0.5, 0.5]


@given(problem=problems())
def test_a_vacuous_or_distrusted_modality_changes_nothing(problem):
    masses, beta = problem
    classes, alone = beta.shape[1], fuse(masses, beta)
    for extra, trust in ((vacuous(classes), 1), (np.eye(classes + 1)[0], 0)):
        joined = fuse(np.vstack([masses, extra]), np.vstack([beta, np.full(classes, trust)]))
        np.testing.assert_allclose(joined.probability, alone.probability, atol=1e-12)
        np.testing.assert_allclose(joined.conflict, alone.conflict, atol=1e-12)


@LIBRARIES
@given(problem=problems())
def test_discounting_matches_its_definition(convert, problem):
    masses, beta = problem[0][0], problem[1][0]
    expected = [discounted(masses, beta).get(focal, 0) for focal in as_sets(masses)]
    np.testing.assert_allclose(discount(convert(masses), convert(beta)), expected, atol=1e-12)


def test_eight_classes_match_the_power_set():
    rng = np.random.default_rng(0)
    masses, beta = rng.dirichlet(np.ones(9), 2), rng.uniform(size=(2, 8))
    joint = reduce(combine, map(discounted, masses, beta))
    assert fuse(masses, beta).conflict == pytest.approx(joint[frozenset()])


def test_gradients():
    torch.manual_seed(0)

    def chain(features, prototypes, alpha, gamma, memberships, beta):
        masses = [prototype_masses(x, prototypes, alpha, gamma, memberships) for x in features]
        fused = fuse(torch.stack(masses), beta)
        return fused.probability, fused.ignorance, fused.conflict

    shapes = [(2, 3, 4), (5, 3), (5,), (5,), (5, 3), (2, 3)]
    inputs = [torch.rand(shape).double().mul(0.8).add(0.1).requires_grad_() for shape in shapes]
    assert torch.autograd.gradcheck(chain, inputs)


def test_gradients_are_finite_under_total_conflict():
    beta = torch.ones(2, 2, requires_grad=True)
    fused_probability(torch.eye(3)[:2], beta)[0].backward()
    assert beta.grad.isfinite().all()


@pytest.mark.parametrize(
    ("masses", "beta", "cause"),
    [
        (np.ones((2, 3)), np.ones((2, 3)), "do not match"),
        (np.ones((1, 10)), np.ones((1, 9)), "2 to 8 classes"),
        (np.ones((1, 3)), [[1, 1.2]], "from 0 to 1"),
    ],
)
def test_bad_input_is_named(masses, beta, cause):
    with pytest.raises(InputError, match=cause):
        fuse(masses, beta)


@LIBRARIES
@given(seed=st.integers(0, 10**6), first=st.integers(1, 6))
def test_running_statistics_match_the_definitions(convert, seed, first):
    samples = np.random.default_rng(seed).dirichlet(np.full(3, 0.5), (7, 4)).transpose(2, 0, 1)
    parts = [SampleSpread.of(convert(part)) for part in np.split(samples, [first], 1)]
    maps, mean = (parts[0] + parts[1]).maps(), samples.mean(1)
    entropy = -(mean * np.log(mean)).sum(0)
    np.testing.assert_allclose(maps["aleatoric"], (samples - samples**2).mean(1).sum(0))
    np.testing.assert_allclose(maps["epistemic"], samples.var(1).sum(0))
    np.testing.assert_allclose(maps["entropy"], entropy)
    each = -(samples * np.log(samples)).sum(0)
    np.testing.assert_allclose(maps["mutual_information"], entropy - each.mean(0))

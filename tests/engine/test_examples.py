"""The examples that are built on `grad` and its kin."""

import numpy as np
import pytest

from examples import gaussian_process, many_seeds, physics_informed, predator_prey


def test_curve_fit_finds_the_true_parameters_within_its_error_bars():
    pytest.importorskip("scipy")
    from examples import curve_fit

    found, errors = curve_fit.main()
    assert np.all(abs(found - curve_fit.TRUTH) < 3 * errors) and np.all(errors < 0.05)


def test_the_network_learns_the_spring_from_its_equation():
    assert physics_informed.main() < 0.02


def test_xor_needs_two_hidden_neurons_and_is_easy_with_more():
    solved = many_seeds.main()
    assert solved[1] == 0 and 0 < solved[2] < 90 < solved[8]


def test_the_gaussian_process_beats_a_polynomial_and_knows_how_sure_it_is():
    error, baseline, covered = gaussian_process.main()
    assert error < baseline / 2 and 0.88 < covered < 0.99


def test_the_rates_are_found_through_the_solver():
    np.testing.assert_allclose(predator_prey.main(), predator_prey.TRUTH, rtol=0.05)

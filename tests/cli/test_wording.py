import pytest

from thetahat.cli.wording import for_the_shell


@pytest.mark.parametrize(
    ("advice", "expected"),
    [
        ('Use cov="HC3", or fixed=.', "Use --cov HC3, or --fixed."),
        ("ask for method='calibrated' if", "ask for --method calibrated if"),
        ("Use method='lr'.", "Use --test-method lr."),
        ("takes long: run\n  fit.check() if", "takes long: add --check if"),
        ("look at fit['temp\n  (C)'].profile() before", "look at its profile in --plot before"),
        ("of 9 parameters; name\n  others in check().", "of 9 parameters."),
        ("the mean of fit.posterior().", "the mean of Python's fit.posterior()."),
        ("such as lambda scale: -np.log(scale).", "as in --prior scale=file.py:name."),
        ("Give pixel_mm=.", "Give --pixel-mm."),
        ("filter_fwhm must be", "--filter-fwhm must be"),
        ("Give blur=(0, sigma_mm).", "Give --blur 0 sigma_mm."),
    ],
)
def test_advice_is_put_in_the_commands_terms(advice, expected):
    assert for_the_shell(advice) == expected


@pytest.mark.parametrize(
    "text",
    ["mean at level=.5, window=3", "ramp(start=..., upper=...)", "== level = 2 ==", "data_file.hs: it has"],
)
def test_the_users_own_names_stay(text):
    assert for_the_shell(text) == text

import pandas as pd
import pytest
from small_policies import alpha, chained, every_case

from pomdpcls._base.errors import InputError

EXTRA = {
    "smoker": {
        "cost": 1,
        "extra": [{"cost": 7, "when": "glucose", "above": 125}, {"cost": 3, "when_class": "sick"}],
    }
}


@pytest.mark.parametrize("policy", [chained(), chained(tests=EXTRA), alpha(), alpha(4)], ids=range(4))
def test_a_session_ends_as_the_whole_table_does(policy):
    X = every_case()
    expected, probabilities = policy.diagnose(X), policy.predict_proba(X)
    for row, case in X.iterrows():
        session = policy.session()
        while not session.done:
            session.observe(None if pd.isna(case[session.column]) else case[session.column])
        assert session.verdict == expected["prediction"][row]
        assert session.spent == pytest.approx(expected["test_cost"][row])
        assert list(session.probabilities.values()) == pytest.approx(probabilities[row])


def test_a_result_is_asked_for_once_and_a_group_fee_is_paid_once():
    session = chained().session()
    assert (session.test, session.price, session.verdict) == ("glucose", 17, None)
    session.observe(150)
    session.observe("No ")
    assert (session.done, session.verdict, session.spent, session.test) == (True, "sick", 18, None)
    assert session.results == [("glucose", 150), ("smoker", "No ")]
    session.back()
    session.observe("yes")
    assert (session.test, session.price, session.spent) == ("insulin", 20, 18)


def test_a_mistake_leaves_the_session_where_it_was():
    session = chained().session()
    with pytest.raises(InputError, match="no result to take back"):
        session.back()
    with pytest.raises(InputError, match="glucose must be a finite number, not 'high'"):
        session.observe("high")
    session.observe(90)
    with pytest.raises(InputError, match="verdict has been reached"):
        session.observe(90)
    assert session.results == [("glucose", 90)]


def test_diagnose_fetches_only_what_it_orders():
    fetched = []
    result = chained().diagnose(lambda name: fetched.append(name) or {"glucose": 150, "smoker": "no"}[name])
    assert fetched == ["glucose", "smoker"]
    assert result.iloc[0].tolist() == ["sick", ("glucose", "smoker"), 18]

import json

import numpy as np
import pytest

import jaxmdp
from jaxmdp import io

# In the shop, =mid has one action and sold is terminal, so both may be left out.
PUSH_WAIT = [1, 0, 0, 0]
MIXED = [[0.25, 0.75], [0, 1], [1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("p.csv", "state,action\nhigh,wait\nlow,push\n'=mid,wait", PUSH_WAIT),
        ("p.csv", "My policy\n\nState;Action\r\n1;0\r\n0;PUSH\r\n", PUSH_WAIT),
        ("p.csv", "high,wait\nlow,push\n", PUSH_WAIT),
        ("p.csv", "push\nwait\nwait\nwait\n", PUSH_WAIT),
        ("p.csv", "action\n1\n0\n0\n0\n", PUSH_WAIT),
        ("p.csv", ",0\n0,1.0\n1,0.0\n", PUSH_WAIT),
        ("p.csv", "1,0,0,0", PUSH_WAIT),
        ("p.csv", ".25,.75\n0,1\n1,0\n0,0\n", MIXED),
        ("p.csv", "state;Push;wait\nlow;0,75;25%\nhigh;1;\n", MIXED),
        ("p.csv", "push,wait\nlow,.75,.25\nhigh,1,0\n", MIXED),
        ("p.csv", "state,action,p\nlow,wait,.25\nlow,push,.75\nhigh,push,1\n", MIXED),
        ("p.csv", "# push,wait\n.75,.25\n1,0\n0,1\n0,0\n", MIXED),
        ("p.json", "[1, 0, 0, 0]", PUSH_WAIT),
        ("p.json", '\ufeff["push", "wait", null, null]', PUSH_WAIT),
        ("p.json", '{"high": 0, "0": "push"}', PUSH_WAIT),
        ("p.json", json.dumps(MIXED), MIXED),
        ("p.json", '{"low": {"push": 0.75, "wait": 0.25}, "high": "push"}', MIXED),
    ],
)
def test_one_policy(write, shop, name, text, expected):
    policies, names = io.load_policies(write(name, text), shop)
    assert (policies.tolist(), names) == ([expected], ["p"])


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        (
            "p.csv",
            "state,bold,'=shy\nlow,push,wait\nhigh,wait,wait\n",
            ["bold", "=shy"],
        ),
        (
            "p.csv",
            "policy,state,action\nx,low,push\ny,low,wait\ny,high,wait\nx,high,wait\n",
            ["x", "y"],
        ),
        ("p.csv", "1,0,0,0\n0,0,0,0\n", ["p-1", "p-2"]),
        ("p.json", "[[1, 0, 0, 0], [0, 0, 0, 0]]", ["p-1", "p-2"]),
        ("p.json", '{"policies": {"x": [1,0,0,0], "y": {"0": 0, "1": 0}}}', ["x", "y"]),
    ],
)
def test_several_policies(write, shop, name, text, names):
    policies, got = io.load_policies(write(name, text), shop)
    assert (policies.tolist(), got) == ([PUSH_WAIT, [0] * 4], names)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (PUSH_WAIT, [PUSH_WAIT]),
        (np.array([PUSH_WAIT] * 3, float), [PUSH_WAIT] * 3),
        (np.eye(2, dtype=int)[PUSH_WAIT], [np.eye(2)[PUSH_WAIT].tolist()]),
        ([MIXED] * 2, [MIXED] * 2),
    ],
)
def test_arrays_of_policies(tmp_path, shop, array, expected):
    np.save(tmp_path / "p.npy", array)
    assert io.load_policies(tmp_path / "p.npy", shop)[0].tolist() == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "state,action\nlow,push\n", "no action for state 'high'"),
        (
            "p.csv",
            "state,action\nlow,pull\n",
            "line 2, column 'action'.*'wait', 'push'",
        ),
        ("p.csv", "state,action\nlow,push\n0,wait\n", "line 3 .* same thing as line 2"),
        ("p.csv", "1\n1\n1\n1\n", "state 2 .*masked"),
        ("p.csv", "1\n0\n", "2 rows and the model has 4 states"),
        ("p.csv", "state,wait,push\nlow,.5,.6\nhigh,1,0", "sum to 1.1"),
        ("p.json", '{"low": 0, "low": 1, "high": 0}', "'low' occurs twice"),
        ("p.json", '{"low": 0, "0": 1, "high": 0}', "a state occurs twice"),
        ("p.json", '{"low": 0, "hihg": 0}', "no state 'hihg'"),
        ("p.json", "[0.5, 0, 0, 0]", "no action '0.5'"),
        ("p.json", "[0, 0]", "2 choices for 4 states"),
        ("p.json", '{"format_version": 2, "policy": []}', "upgrade"),
        ("p.json", '{"policies": {}}', "holds no policy"),
        ("p.json", "[0,\n0,]", "line 2: this is not JSON"),
        ("p.json", "3", "a list or an object"),
    ],
)
def test_a_faulty_policy_is_refused_by_cause(write, shop, name, text, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        io.load_policies(write(name, text), shop)


def test_rounded_probabilities_are_repaired_with_a_note(write, shop):
    path = write("p.csv", "state,wait,push\nlow,.333,.666\nhigh,1,0")
    with pytest.warns(UserWarning, match="rescaled 1 rounded"):
        assert io.load_policies(path, shop)[0][0, 0] == pytest.approx([1 / 3, 2 / 3])


def test_numbers_that_are_names_are_never_positions(write):
    text = "s,a,to,p,r\n1,1,2,1,0\n1,2,1,1,0\n2,1,1,1,0\n2,2,2,1,0\n"
    mdp = io.load(write("m.csv", text))
    policies, _ = io.load_policies(write("p.csv", "state,action\n1,1\n2,1\n"), mdp)
    assert policies.tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="no action '0'"):
        io.load_policies(write("p.json", "[0, 1]"), mdp)


@pytest.mark.parametrize(
    ("name", "text"), [("p.csv", "0,1\n1,0"), ("p.json", "[[0,1],[1,0]]")]
)
def test_a_square_of_ones_and_zeros_is_ambiguous(write, name, text):
    simulator = jaxmdp.MDP(max, num_states=2, num_actions=2, reward_range=(0, 1))
    with pytest.raises(ValueError, match="probabilities, or a policy in each row"):
        io.load_policies(write(name, text), simulator)


FEATURES = [[0.5, 1], [0.25, 0], [1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("state;a;full\nhigh;0,25;FALSE\nlow;0,5;TRUE\n=mid;1;false\n", ["a", "full"]),
        ("busy,full\n.5,1\n.25,0\n1,0\n0,0\n", ["busy", "full"]),
        (".5,1\n.25,0\n1,0\n0,0\n", ["feature-1", "feature-2"]),
    ],
)
def test_features_of_states(write, shop, text, names):
    features, got = io.load_features(write("f.csv", text), shop)
    assert (features.tolist(), got) == (FEATURES, names)


def test_features_of_pairs(write, shop):
    text = (
        "state,action,x,why\nlow,wait,1,ok\nlow,push,2,\nhigh,wait,3,\n=mid,wait,5,\n"
    )
    with pytest.warns(UserWarning, match="not used: 'why'"):
        features, _ = io.load_features(write("f.csv", text + "high,push,4,\n"), shop)
    assert features[..., 0].tolist() == [[1, 2], [3, 4], [5, 0], [0, 0]]
    without = text.replace(",why", "").replace(",ok", "")
    with pytest.raises(ValueError, match="no row for state 'high', action 'push'"):
        io.load_features(write("f.csv", without), shop)


def test_arrays_of_features_and_of_runs(tmp_path, shop):
    np.save(tmp_path / "f.npy", FEATURES)
    assert io.load_features(tmp_path / "f.npy", shop)[0].tolist() == FEATURES
    np.save(tmp_path / "d.npy", [[0, 1], [2, 0]])
    runs, actions = io.load_demonstrations(tmp_path / "d.npy", shop)
    assert (np.array(runs).tolist(), actions) == ([[0, 1], [2, 0]], None)
    with pytest.raises(ValueError, match=r"must be \(4, F\)"):
        io.load_features(tmp_path / "d.npy", shop)
    with pytest.raises(ValueError, match="integer states"):
        io.load_demonstrations(tmp_path / "f.npy", shop)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.csv", "episode,state,action\nx,low,push\nx,high,wait\nx,sold,\ny,low,wait"),
        ("d.csv", "Run;t;State;Action\n10;0;0;0\n9;10;1;0\n9;2;0;1\n"),
        ("d.json", '[[["low", "push"], [1, 0], ["sold", null]], [["low", "wait"]]]'),
    ],
)
def test_demonstrations_with_actions(write, shop, name, text):
    states, actions = io.load_demonstrations(write(name, text), shop)
    assert [run.tolist() for run in states] == [[0, 1], [0]]
    assert [run.tolist() for run in actions] == [[1, 0], [0]]


def test_demonstrations_of_unequal_length(write):
    mdp = jaxmdp.tabular([[[0.5, 0.5]], [[0.5, 0.5]]], [0.0, 0.0])
    logs = io.load_demonstrations(write("d.json", "[[0, 0, 0, 1], [1, 1]]"), mdp)
    features, _ = io.load_features(write("f.csv", "state,one\n0,0\n1,1\n"), mdp)
    assert jaxmdp.apprenticeship.logged_features(mdp, features, *logs).mean == 0.5


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "state,action\nlow,\nhigh,wait\n", "line 2.*empty"),
        (
            "d.csv",
            "step,state\n0,low\n1,low\n0,high\n",
            "line 4 .* same thing as line 2",
        ),
        ("d.csv", "episode,state\n1,low\nn/a,low\n", "line 3.*'n/a' is not a number"),
        ("d.csv", "low\nhigh\n", "no column is called state"),
        ("d.json", "[0, 1]", "a list of runs"),
        ("d.json", "[[0], [7]]", "run 1: there is no state '7'"),
    ],
)
def test_faulty_demonstrations_are_refused_by_cause(write, shop, name, text, message):
    with pytest.raises(ValueError, match=message):
        io.load_demonstrations(write(name, text), shop)

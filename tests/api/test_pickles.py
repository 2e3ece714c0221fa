import pickle

import numpy as np

import ynnviz as yv


def test_no_pickle_of_a_profile_or_its_runtime_holds_the_inputs():
    private = np.random.default_rng(0).random((4, 64), np.float32)
    runtime = yv.Graph(y=yv.input("x", ("N", 64)).dense(8, name="head")).compile(threads=1)
    runtime.setup({"x": private})
    profile = runtime.profile(x=private, runs=3)
    profile.findings()
    for each in (profile, runtime, profile.kernels):
        assert private[0, :4].tobytes() not in pickle.dumps(each)
    copy = pickle.loads(pickle.dumps(profile))
    assert (copy.slowest, copy.sizes, copy.total) == ("head", {"N": 4}, profile.total)
    assert repr(copy) == repr(profile)
    copy.findings()
    assert profile.measurement.feeds["x"].shape == (4, 64)

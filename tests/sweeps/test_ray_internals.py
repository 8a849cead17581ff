import gc

from sweeps.scheduling import ray_internals


def test_local_resources_are_those_that_ray_would_find(monkeypatch):
    monkeypatch.delenv("RAY_OVERRIDE_RESOURCES")
    assert ray_internals.local_resources()["CPU"] >= 1
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 5, "GPU": 3}')
    assert ray_internals.local_resources() == {"CPU": 5, "GPU": 3}


def test_the_switch_keeps_an_imported_ray_on_loopback():
    import ray

    with ray_internals.single_machine():
        assert ray.util.get_node_ip_address() == "127.0.0.1"


def test_a_tune_trial_holds_its_actor():
    from ray.tune.experiment import Trial

    assert ray_internals.actor_of(Trial("any", stub=True)) is None


def test_no_thread_collects_garbage_while_ray_shuts_down(monkeypatch):
    seen = []
    monkeypatch.setattr("ray.shutdown", lambda: seen.append(gc.isenabled()))
    ray_internals.shut_down()
    assert (seen, gc.isenabled()) == ([False], True)

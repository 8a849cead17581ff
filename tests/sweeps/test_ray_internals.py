import gc
from unittest import mock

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


def test_tunes_actor_cache_keeps_an_actor_only_when_told_to_while_another_shape_is_staged():
    from ray.tune.utils.object_cache import _ObjectCache

    controller = mock.Mock(spec=["_actor_cache", "_remove_actor"], _actor_cache=_ObjectCache())
    cache, actor = ray_internals.ActorCache(controller), mock.Mock()
    controller._actor_cache.increase_max("wide")
    assert not controller._actor_cache.cache_object("narrow", actor)
    cache.keep("narrow")
    assert controller._actor_cache.cache_object("narrow", actor)
    assert (list(controller._actor_cache.flush_cached_objects()), cache.idle()) == ([], {"narrow": 1})
    cache.release("narrow")
    assert (cache.idle(), controller._remove_actor.call_args.args) == ({}, (actor,))

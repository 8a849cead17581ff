import contextlib
import gc
import os
from unittest import mock

import psutil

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


def test_the_nodes_log_names_a_worker_that_starts_and_registers(ray_cluster):
    import ray

    class Named:
        def pid(self):
            return os.getpid()

    log = ray_internals.NodeLog()
    actor = ray.remote(Named).remote()
    pid = ray.get(actor.pid.remote())
    assert (log.is_readable, log.is_node_alive(), pid in log.started_workers()) == (True, True, True)
    assert (log.has_registered(pid), log.has_registered(os.getpid())) == (True, False)
    assert [ray_internals.is_actor(psutil.Process(one), "Named") for one in (pid, os.getpid())] == [
        True,
        False,
    ]
    with contextlib.closing(ray_internals.RayletOutput()) as output:
        assert list(output.take()) == []

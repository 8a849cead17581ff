"""The engines that shard a model and take optimiser steps."""

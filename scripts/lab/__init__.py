"""The whole system on one machine, in network namespaces: for the demo and the tests."""

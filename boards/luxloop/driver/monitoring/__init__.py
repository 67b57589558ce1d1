"""Probes of a bench's latency, bias and gain, before and during a job."""

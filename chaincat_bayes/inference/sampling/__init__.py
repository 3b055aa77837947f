"""The samplers. Every posterior is drawn and checked in sample.py."""

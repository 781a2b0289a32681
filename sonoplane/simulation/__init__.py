"""Simulated ultrasound volumes (phantoms) with ground truth."""

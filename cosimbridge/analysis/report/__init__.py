"""Figures and a web page from run folders."""

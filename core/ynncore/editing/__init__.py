"""Editing a schedule by hand, as data: what can be done to a loop or a stage, and how each try turned out.

`offers` lists the directives that apply. `attempts.Attempts` keeps the schedules tried, and measures them.
"""

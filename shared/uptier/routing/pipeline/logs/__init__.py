"""Read other systems' logs.

`lines` finds the conversations in files, `dialects` reads their messages, `repair` makes each a sound thread,
and `merging` joins those that continue one another into recordings.
"""

"""What the schedule editor shows round the schedule's own picture: menus, attempts and the animation.

`page.EditorPage` is the way in. `ynnviz.widgets.editor` joins it to the scripts in `assets/editor`.
"""

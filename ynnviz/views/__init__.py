"""Static pictures and offline pages, made from the engine's data, in one folder for each subject.

The modules beside this one are the toolkit. A view builds a `scene.Scene` or a `figures.new_figure`, with the
colours of `style`, and returns a `picture.Picture`. A `page.Page` holds several.
"""

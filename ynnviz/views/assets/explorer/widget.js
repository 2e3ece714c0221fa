// The anywidget module of widgets/explorer.py.
export default { render: ({ model, el }) => explorer(el, model) };

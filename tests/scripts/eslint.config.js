import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      // The files of one view are joined into one script and share their top level, which tsc checks.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      "no-var": "error",
    },
    languageOptions: { sourceType: "script" },
  },
  {
    files: ["**/canvas.js", "**/explorer/widget.js", "**/editor/main.js"],
    languageOptions: { sourceType: "module" },
  },
];

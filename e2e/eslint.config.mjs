// For the console's scripts. tsc, by frontends/console/tsconfig.json, checks their names and their types.
import js from "@eslint/js";

export default [
  js.configs.recommended,
  { rules: { "no-undef": "off", eqeqeq: "error", "no-eval": "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
];

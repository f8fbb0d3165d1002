// This runs before the page is drawn, so that the chosen theme is there from the start.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element && target.closest("#theme"))) return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  // Going back to the system's theme follows the system again.
  const theme = other === system ? "" : other;
  localStorage.setItem("theme", theme);
  document.documentElement.dataset.theme = theme;
});

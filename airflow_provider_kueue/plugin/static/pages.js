// The pages work without this. It keeps them current, and at home in Airflow's frame.

const REFRESH_MS = 5000;
const airflow = window.frameElement?.ownerDocument;

function followTheme() {
  const { classList } = airflow.documentElement;
  document.documentElement.style.colorScheme = classList.contains("dark") ? "dark" : "light";
}

// The frame may not navigate Airflow's window or open another, so Airflow's document follows links.
function followLink(event) {
  const link = event.target.closest("a[href]");
  if (link) {
    event.preventDefault();
    const { href, target, rel } = link;
    const twin = Object.assign(airflow.createElement("a"), { href, target, rel });
    twin.dispatchEvent(new MouseEvent("click", event));
  }
}

async function refresh() {
  if (document.querySelector("[data-final]")) return;
  // Replacing the text would take a selection away from someone who is copying it.
  if (!document.hidden && getSelection().isCollapsed) {
    const text = await fetch(location.href).then((answer) => answer.text(), () => "");
    const main = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    if (main) document.querySelector("main").replaceWith(main);
    document.getElementById("stale").hidden = Boolean(main);
  }
  setTimeout(refresh, REFRESH_MS);
}

if (airflow) {
  followTheme();
  new MutationObserver(followTheme).observe(airflow.documentElement, { attributeFilter: ["class"] });
  document.addEventListener("click", followLink);
}
setTimeout(refresh, REFRESH_MS);

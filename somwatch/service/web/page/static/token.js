// The bearer tokens, by role: kept for this tab, or for this browser if the user asks.

const ROLES = ["read", "admin"];
const dialog = document.getElementById("token-dialog");
const forgetButton = document.getElementById("forget-token");

// Daemons behind one proxy share an origin, and differ by path.
const keyOf = (role) => `somwatch ${role} token ${location.pathname}`;

export const storedToken = (role) =>
  sessionStorage.getItem(keyOf(role)) ?? localStorage.getItem(keyOf(role));

/** The admin token also reads, and it may have been given when the page asked for the other. */
export const tokenFor = (role) => storedToken(role) ?? ROLES.map(storedToken).find(Boolean);

export function forgetToken(role) {
  sessionStorage.removeItem(keyOf(role));
  localStorage.removeItem(keyOf(role));
  forgetButton.hidden = !tokenFor(role);
}

let asking = null;

/** Resolves to whether a token was given. Requests that are refused together share one dialog. */
export function askForToken(role, reason) {
  asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    document.getElementById("token-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "use";
      if (given) {
        forgetToken(role);
        const storage = form.remember.checked ? localStorage : sessionStorage;
        storage.setItem(keyOf(role), form.token.value.trim());
        forgetButton.hidden = false;
      }
      form.reset();
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}

forgetButton.hidden = !tokenFor("read");
forgetButton.onclick = () => {
  ROLES.forEach(forgetToken);
  location.reload();
};

// @ts-check
// Every page works without this script. It adds copy buttons, and Ctrl+Enter to run a statement.
"use strict";

/** @param {Element} block */
function addCopyButton(block) {
  const button = document.createElement("button");
  button.type = "button";
  button.className = "copy";
  button.textContent = "Copy";
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(block.querySelector("pre")?.textContent ?? "");
    button.textContent = "Copied";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  block.append(button);
}

// Browsers give the clipboard only to pages on localhost or HTTPS.
if (isSecureContext) document.querySelectorAll(".code").forEach(addCopyButton);

const box = document.querySelector("textarea");
box?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.form?.requestSubmit();
});

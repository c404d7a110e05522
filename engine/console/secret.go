package console

import (
	"strings"

	"github.com/belfry/belfry/events"
)

func (v *visit) secrets() error { return renderList(v, "secrets", "Secrets", v.api.Secrets) }

func (v *visit) setSecret() error {
	// A browser sends a text area's line ends as CRLF.
	value := events.SecretText(strings.ReplaceAll(v.form.values.Get("value"), "\r\n", "\n"))
	return v.done(v.api.SetSecret(v.ctx, v.project, textOf[events.SecretName](v.form, "name"), value), "Saved the secret", "secrets")
}

func (v *visit) deleteSecret() error {
	return v.done(v.api.DeleteSecret(v.ctx, v.project, events.SecretName(v.r.PathValue("secret"))), "Deleted the secret", "")
}

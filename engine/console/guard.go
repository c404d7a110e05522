package console

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// HostsVariable lists Config.Hosts, with commas between.
const HostsVariable = "BELFRY_CONSOLE_HOSTS"

// contentPolicy lets a page load only the console's own files, and run no inline script or style.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// maxFormBytes fits the largest script even if every byte is percent-encoded.
const maxFormBytes = 4 << 20

// maxSignInBytes bounds a form from someone who has not signed in.
const maxSignInBytes = 16 << 10

// guard keeps other sites, and other ports of this one, from acting through a viewer's browser.
func (c *Console) guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if name := hostName(r); r.TLS == nil && !c.answersTo(name) {
			http.Error(w, fmt.Sprintf("The console does not answer to the name %.100q over plain HTTP. If a proxy serves it under that name, add the name to %s.",
				name, HostsVariable), http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostName(r *http.Request) string { return strings.ToLower((&url.URL{Host: r.Host}).Hostname()) }

// answersTo refuses a name that another site could point at this machine. Over TLS the certificate does that.
func (c *Console) answersTo(name string) bool {
	_, notAddress := netip.ParseAddr(name)
	return notAddress == nil || name == "localhost" ||
		slices.ContainsFunc(c.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, name) })
}

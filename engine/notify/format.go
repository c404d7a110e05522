package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
)

// formats turn a notice into the calls that each service takes. Each keeps users' text from becoming markup, a mention or a link's label.
var formats = map[events.Service]func(*url.URL, events.NoticeBody) []request{
	events.ServiceSlack: slackRequests, events.ServiceTeams: teamsRequests, events.ServiceDiscord: discordRequests,
	events.ServiceNtfy: ntfyRequests, events.ServicePagerDuty: pagerDutyRequests,
}

// The most bytes of a message. Discord counts characters, which are no more. Teams allows 28 KB with what it adds itself,
// and Slack states no limit for rich text, but cuts text at 40,000 characters.
const (
	discordBytes = 2000
	ntfyBytes    = 4000
	teamsBytes   = 20_000
	slackBytes   = 12_000
)

const openLabel = "Open in Belfry"

func encode[T any](message T) []byte {
	data, _ := events.Marshal(message) // Strings, times and numbers always encode.
	return data
}

// fit renders as much of a notice as the limit allows. It gives up earlier output first, and then earlier alerts.
func fit[Text string | []byte](body events.NoticeBody, most int, render func(events.NoticeBody) Text) Text {
	body.Details = slices.Clone(body.Details)
	for {
		text := render(body)
		logged := slices.IndexFunc(body.Details, func(a events.Alert) bool { return len(a.Log) > 0 })
		switch {
		case len(text) <= most:
			return text
		case logged >= 0 && logged < len(body.Details)-1 && len(text) > 2*most:
			body.Details[logged].Log = nil
		case logged >= 0:
			log := &body.Details[logged].Log
			*log = (*log)[1+len(*log)/8:]
		case len(body.Details) > 1:
			body.Details = body.Details[1:]
		case len(body.Details) == 1 && len(body.Details[0].Message) > 20:
			body.Details[0].Message = clip(body.Details[0].Message, len(body.Details[0].Message)/2)
		default:
			return text
		}
	}
}

// title sums a notice up on one line.
func title(body events.NoticeBody) string {
	if len(body.Details) == 1 && len(body.Omitted()) == 0 {
		return clip(body.Details[0].Headline(body.Project), 200)
	}
	return tally(body)
}

// tally counts a notice's alerts. It has none of users' text.
func tally(body events.NoticeBody) string {
	var counts []string
	for _, group := range body.Alerts {
		counts = append(counts, fmt.Sprintf("%s (%d)", group.Kind, group.Count))
	}
	return fmt.Sprintf("[%s] %s", body.Project, strings.Join(counts, ", "))
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// webhookRequest has a text that Slack accepts.
func webhookRequest(address *url.URL, body events.NoticeBody) request {
	// A notice that an earlier release left pending has no details, and its text is escaped already.
	if len(body.Details) > 0 {
		body.Text = slackEscaper.Replace(body.FullText())
	}
	return request{url: address, body: encode(body)}
}

// slackElement is a rich_text block or a part of one. Slack finds no markup in its text.
type slackElement struct {
	Type     string         `json:"type"`
	Text     string         `json:"text,omitempty"`
	URL      string         `json:"url,omitempty"`
	Elements []slackElement `json:"elements,omitempty"`
}

type slackMessage struct {
	// Text is for notifications.
	Text        string         `json:"text"`
	Mrkdwn      bool           `json:"mrkdwn"`
	UnfurlLinks bool           `json:"unfurl_links"`
	UnfurlMedia bool           `json:"unfurl_media"`
	Blocks      []slackElement `json:"blocks"`
}

func slackRequests(address *url.URL, body events.NoticeBody) []request {
	part := func(kind string, lines ...string) slackElement {
		return slackElement{Type: kind, Elements: []slackElement{{Type: "text", Text: strings.Join(lines, "\n")}}}
	}
	return []request{{url: address, body: fit(body, slackBytes, func(body events.NoticeBody) []byte {
		message := slackMessage{Text: slackEscaper.Replace(title(body))}
		add := func(parts ...slackElement) {
			message.Blocks = append(message.Blocks, slackElement{Type: "rich_text", Elements: parts})
		}
		if omitted := body.Omitted(); len(omitted) > 0 {
			add(part("rich_text_section", omitted...))
		}
		for _, alert := range body.Details {
			section := part("rich_text_section", strings.TrimSpace(alert.Headline(body.Project)+"\n"+alert.Facts())+"\n")
			if alert.Link != "" {
				section.Elements = append(section.Elements, slackElement{Type: "link", Text: openLabel, URL: alert.Link})
			}
			if len(alert.Log) > 0 && strings.Join(alert.Log, "") != "" {
				add(section, part("rich_text_preformatted", alert.Log...))
			} else {
				add(section)
			}
		}
		return encode(message)
	})}}
}

// cardElement is an Adaptive Card or a part of one. A TextRun, unlike a TextBlock, takes no Markdown.
type cardElement struct {
	Type      string        `json:"type"`
	Version   string        `json:"version,omitempty"`
	Body      []cardElement `json:"body,omitempty"`
	Inlines   []cardElement `json:"inlines,omitempty"`
	Actions   []cardElement `json:"actions,omitempty"`
	Text      string        `json:"text,omitempty"`
	Weight    string        `json:"weight,omitempty"`
	FontType  string        `json:"fontType,omitempty"`
	Spacing   string        `json:"spacing,omitempty"`
	Separator bool          `json:"separator,omitempty"`
	Title     string        `json:"title,omitempty"`
	URL       string        `json:"url,omitempty"`
}

type teamsAttachment struct {
	ContentType string      `json:"contentType"`
	ContentURL  *string     `json:"contentUrl"`
	Content     cardElement `json:"content"`
}

type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

func teamsRequests(address *url.URL, body events.NoticeBody) []request {
	// Teams' older connectors answer 200 when they are rate-limited.
	return []request{{url: address, refusal: "returned HTTP error", body: fit(body, teamsBytes, func(body events.NoticeBody) []byte {
		card := cardElement{Type: "AdaptiveCard", Version: "1.2"}
		line := func(run cardElement, opens bool) {
			run.Type, run.Text = "TextRun", cmp.Or(run.Text, " ")
			block := cardElement{Type: "RichTextBlock", Inlines: []cardElement{run}, Separator: opens}
			if !opens {
				block.Spacing = "none"
			}
			card.Body = append(card.Body, block)
		}
		for _, omitted := range body.Omitted() {
			line(cardElement{Text: omitted}, false)
		}
		for _, alert := range body.Details {
			line(cardElement{Text: alert.Headline(body.Project), Weight: "bolder"}, true)
			line(cardElement{Text: alert.Facts()}, false)
			for _, text := range alert.Log {
				line(cardElement{Text: text, FontType: "monospace"}, false)
			}
			if alert.Link != "" {
				card.Body = append(card.Body, cardElement{Type: "ActionSet", Actions: []cardElement{{Type: "Action.OpenUrl", Title: openLabel, URL: alert.Link}}})
			}
		}
		return encode(teamsMessage{"message", []teamsAttachment{{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}}})
	})}}
}

type discordMessage struct {
	Content         string `json:"content"`
	Flags           int    `json:"flags"`
	AllowedMentions struct {
		Parse []string `json:"parse"`
	} `json:"allowed_mentions"`
}

func discordRequests(address *url.URL, body events.NoticeBody) []request {
	const suppressEmbeds = 1 << 2
	message := discordMessage{Flags: suppressEmbeds}
	message.AllowedMentions.Parse = []string{}
	message.Content = fit(body, discordBytes, func(body events.NoticeBody) string {
		parts := body.Omitted()
		for _, alert := range body.Details {
			text := strings.Join(append([]string{alert.Headline(body.Project), alert.Facts()}, alert.Log...), "\n")
			// A zero-width space after each backtick keeps the text from closing its code block.
			parts = append(parts, "```\n"+strings.ReplaceAll(text, "`", "`\u200b")+"\n```"+alert.Link)
		}
		return strings.Join(parts, "\n")
	})
	// Unless it is asked to wait, Discord reports no error for a message that it does not save.
	waiting, query := *address, address.Query()
	query.Set("wait", "true")
	waiting.RawQuery = query.Encode()
	return []request{{url: &waiting, body: encode(message)}}
}

// ntfyRequests keeps users' text out of the headers, and the body below the size at which it would become an attachment.
func ntfyRequests(address *url.URL, body events.NoticeBody) []request {
	header := map[string]string{"Content-Type": "text/plain; charset=utf-8", "X-Title": tally(body)}
	if slices.ContainsFunc(body.Alerts, func(g events.AlertGroup) bool { return severity(g.Kind) == "error" }) {
		header["X-Priority"] = "high"
	}
	if last := len(body.Details) - 1; last >= 0 && body.Details[last].Link != "" {
		header["X-Click"] = body.Details[last].Link
	}
	return []request{{url: address, header: header, body: []byte(fit(body, ntfyBytes, events.NoticeBody.FullText))}}
}

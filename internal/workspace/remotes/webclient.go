package remotes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitremote"
)

const (
	// maxRepeatable is the size of a request that can be sent again with credentials.
	maxRepeatable = 2 << 20
	maxRedirects  = 10
	maxErrorText  = 1024
)

// gitVersion is all of a session's user agent that passes. Some servers treat other agents as browsers.
var gitVersion = regexp.MustCompile(`^git/\d{1,3}\.\d{1,3}\.\d{1,3}`)

// A webClient speaks to one repository's server as the user.
type webClient struct {
	*outside
	url      gitremote.URL
	settings webSettings
	client   *http.Client
	// base is where the server has the repository, once it has been asked.
	base      *url.URL
	userAgent string
	// authorization is the header with the credentials, and secrets is what must not be shown of them.
	authorization string
	secrets       []string
	askedHelper   bool
}

func newWebClient(o *outside, u gitremote.URL) (*webClient, error) {
	c := &webClient{outside: o, url: u, settings: webSettingsFor(o.config.Entries, u.Web)}
	transport, err := c.transport()
	if err != nil {
		return nil, err
	}
	c.client = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if password, has := u.Web.User.Password(); has {
		c.useLogin(u.Web.User.Username(), password)
	} else if name := u.Web.User.Username(); name != "" {
		c.secrets = append(c.secrets, name) // it may be a token
	}
	return c, nil
}

// discover asks for a service's greeting. As in git, only this request follows redirects.
func (c *webClient) discover(ctx context.Context, service, version string) (io.ReadCloser, error) {
	base := *cmp.Or(c.base, c.url.Web)
	base.User = nil
	for range maxRedirects {
		response, err := c.send(ctx, http.MethodGet, base.String()+"/info/refs?service="+service, service, version, payload{})
		if err != nil {
			return nil, err
		}
		target, err := response.Location()
		if response.StatusCode/100 != 3 || err != nil {
			c.base = &base
			return c.bodyOf(response, "application/x-"+service+"-advertisement")
		}
		_ = response.Body.Close()
		path, ok := strings.CutSuffix(target.Path, "/info/refs")
		base = url.URL{Scheme: target.Scheme, Host: target.Host, Path: path}
		switch {
		case gitremote.Origin(&base) != gitremote.Origin(c.url.Web):
			return nil, c.failure("the server redirects to %s, and your credentials follow no redirect to another origin. If the repository has moved, change the remote's URL outside", c.withoutSecrets(base.Scheme+"://"+base.Host))
		case !ok || c.settings.isFalse("followredirects"):
			return nil, c.failure("the server redirects to a page that git would not follow; try `git ls-remote` outside")
		}
	}
	return nil, c.failure("the server redirects in a circle")
}

// A payload is the body of a request. Its start can be sent again, and its rest, if any, is streamed.
type payload struct {
	start []byte
	rest  io.Reader
	// size is that of both, if it is above 0.
	size int64
}

func (c *webClient) post(ctx context.Context, service, version string, body io.Reader, size int64) (io.ReadCloser, error) {
	if c.base == nil { // git has connected anew since its own first request
		greeting, err := c.discover(ctx, service, version)
		if err != nil {
			return nil, err
		}
		_ = greeting.Close()
	}
	start, err := io.ReadAll(io.LimitReader(body, maxRepeatable))
	if err != nil {
		return nil, err
	}
	if len(start) < maxRepeatable {
		body = nil
	} else if service == receivePack && c.authorization == "" { // find out first whether the server wants a login
		answer, err := c.post(ctx, service, version, strings.NewReader(flush), 0)
		if err != nil {
			return nil, err
		}
		_ = answer.Close()
	}
	response, err := c.send(ctx, http.MethodPost, c.base.String()+"/"+service, service, version, payload{start, body, size})
	if err != nil {
		return nil, err
	}
	return c.bodyOf(response, "application/x-"+service+"-result")
}

// send repeats a request with credentials if the server asks for those, and the request has no rest to stream.
func (c *webClient) send(ctx context.Context, method, address, service, version string, body payload) (*http.Response, error) {
	for {
		request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body.start))
		if err != nil {
			return nil, err
		}
		if body.rest != nil {
			request.Body, request.GetBody, request.ContentLength = io.NopCloser(io.MultiReader(request.Body, body.rest)), nil, body.size
		}
		c.setHeaders(request, service, version)
		response, err := c.client.Do(request)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return nil, c.failure("%s", c.withoutSecrets(failure.Err.Error()))
		}
		if err != nil || response.StatusCode != http.StatusUnauthorized || c.askedHelper || c.authorization != "" || body.rest != nil {
			return response, err
		}
		_ = response.Body.Close()
		c.askedHelper = true
		if err := c.findCredentials(ctx, response.Header.Values("WWW-Authenticate")); err != nil {
			return nil, err
		}
	}
}

func (c *webClient) setHeaders(request *http.Request, service, version string) {
	set := func(name, value string) {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	set("User-Agent", cmp.Or(c.getenv("GIT_HTTP_USER_AGENT"), c.settings.get("useragent"), gitVersion.FindString(c.userAgent), "git/2"))
	set("Git-Protocol", version)
	set("Pragma", "no-cache")
	if request.Method == http.MethodPost {
		set("Content-Type", "application/x-"+service+"-request")
		set("Accept", "application/x-"+service+"-result")
	}
	for _, header := range c.settings.list("extraheader") {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	set("Authorization", c.authorization)
}

// bodyOf returns an answer in git's protocol, and turns any other into an error.
func (c *webClient) bodyOf(response *http.Response, contentType string) (io.ReadCloser, error) {
	got := response.Header.Get("Content-Type")
	if response.StatusCode == http.StatusOK && strings.HasPrefix(got, contentType) {
		return response.Body, nil
	}
	defer response.Body.Close()
	said := ""
	if text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorText)); strings.HasPrefix(got, "text/plain") && len(text) > 0 && len(text) < maxErrorText {
		said = " (" + c.withoutSecrets(strings.TrimSpace(string(text))) + ")"
	}
	switch response.StatusCode {
	case http.StatusOK:
		return nil, c.failure("the server does not speak git's smart protocol; fetch from it outside")
	case http.StatusUnauthorized:
		return nil, c.failure("the server has refused your credentials%s. To renew them, %s", said, c.tryOutside())
	}
	return nil, c.failure("the server answers %d %s%s", response.StatusCode, http.StatusText(response.StatusCode), said)
}

// failure words an error for the session.
func (c *webClient) failure(format string, args ...any) error {
	return errors.New(c.withIgnored(c.url.Text + ": " + fmt.Sprintf(format, args...)))
}

// withoutSecrets is for what a server has said. It may quote the credentials that it has refused.
func (c *webClient) withoutSecrets(text string) string {
	secrets := slices.Clone(c.secrets)
	for _, header := range c.settings.list("extraheader") {
		_, value, _ := strings.Cut(header, ":")
		secrets = append(secrets, strings.Fields(value)...)
	}
	// A short one, such as a user name, may be a part of another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

func (c *webClient) defaultBranch(ctx context.Context) (string, error) {
	greeting, err := c.discover(ctx, uploadPack, "version=2")
	if err != nil {
		return "", fmt.Errorf("asking for it has failed: %w", err)
	}
	defer func() { _ = greeting.Close() }()
	return askDefaultBranch(greeting, func(request string) (io.Reader, error) {
		answer, err := c.post(ctx, uploadPack, "version=2", strings.NewReader(request), 0)
		if err != nil {
			return nil, fmt.Errorf("asking for it has failed: %w", err)
		}
		_, greeting = greeting.Close(), answer
		return answer, nil
	})
}

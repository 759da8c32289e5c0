package sale

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

// errBadDSN quotes nothing, not even the parser's complaint: in a malformed DSN
// any part may be the password.
var errBadDSN = errors.New("--db must have one of these forms:\n" +
	"  user:password@tcp(host:3306)/database\n  mysql://user:password@host:3306/database")

// parseDSN accepts go-sql-driver's form and a mysql:// URL, and sets what the
// sale relies on.
func parseDSN(dsn string) (*mysql.Config, error) {
	cfg, err := parseEitherForm(dsn)
	if err != nil || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, cfg.Net) ||
		cfg.DBName == "" || strings.Contains(cfg.DBName, "@") {
		return nil, errBadDSN
	}
	if cfg.Net == "unix" {
		// The workers run in another folder.
		if cfg.Addr, err = filepath.Abs(cfg.Addr); err != nil {
			return nil, err
		}
	}
	cfg.ClientFoundRows = true
	cfg.Timeout = cmp.Or(cfg.Timeout, 5*time.Second)
	if cfg.Params == nil {
		cfg.Params = map[string]string{}
	}
	cfg.Params["autocommit"] = "1"
	return cfg, nil
}

func parseEitherForm(dsn string) (cfg *mysql.Config, err error) {
	defer func() {
		// The driver panics on its retired "strict" parameter.
		if recover() != nil {
			err = errBadDSN
		}
	}()
	if !strings.HasPrefix(dsn, "mysql://") {
		return mysql.ParseDSN(dsn)
	}
	u, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	cfg, err = mysql.ParseDSN("tcp(" + u.Host + ")" + u.EscapedPath() + "?" + u.Query().Encode())
	if err != nil {
		return nil, err
	}
	cfg.User = u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	return cfg, nil
}
